"""Gives native frames their source lines while the binaries are still at hand."""

from collections import defaultdict
from typing import Any

from gputime.profile.columns import Columns, records_of
from gputime.profile.writer import columns_from_records
from gputime.symbols.debug_info import resolve
from gputime.symbols.libraries import is_library_module


def with_source_lines(frames: Columns) -> Columns:
    records = records_of(frames)
    addresses = defaultdict(set)
    for frame in records:
        if frame["module"] and not is_library_module(frame["module"]):
            addresses[frame["module"]].add(frame["address"])
    if not addresses:
        return frames
    sources = {module: resolve(module, sorted(each)) for module, each in addresses.items()}

    resolved: list[dict[str, Any]] = []
    for frame in records:
        chain = sources.get(frame["module"], {}).get(frame["address"])
        if not chain:
            resolved.append(frame)
            continue
        # An inlined function becomes a frame of its own, with an id next to the real frame's.
        ids = [*(frame["stack"] + level for level in range(len(chain))), frame["parent"]]
        for source, stack, parent in zip(chain, ids, ids[1:], strict=False):
            resolved.append(frame | source._asdict() | {"stack": stack, "parent": parent})
    return columns_from_records("frames", resolved)
