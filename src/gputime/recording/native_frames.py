"""Gives native frames their source lines while the binaries still exist."""

from collections import defaultdict
from typing import Any

from gputime.frameworks.whose_code import is_library_module
from gputime.profile.columns import Columns, records_of, texts
from gputime.profile.writer import columns_from_records
from gputime.symbols.debug_info import Source, resolve

# Later segments repeat some frames. Resolving those again would be slow, and wrong if the binary
# has been rebuilt since.
_known_sources: dict[tuple[str, int], list[Source]] = {}


def with_source_lines(frames: Columns, table: str = "frames") -> Columns:
    if texts(frames, "module").is_null().all():
        return frames
    records = records_of(frames)
    addresses = defaultdict(set)
    for frame in records:
        if frame["module"] and not is_library_module(frame["module"]):
            addresses[frame["module"]].add(frame["address"])
    if not addresses:
        return frames
    for module, used in addresses.items():
        if new := sorted(address for address in used if (module, address) not in _known_sources):
            found = resolve(module, new)
            _known_sources.update({(module, address): found.get(address, []) for address in new})

    resolved: list[dict[str, Any]] = []
    for frame in records:
        chain = _known_sources.get((frame["module"], frame["address"]))
        if not chain:
            resolved.append(frame)
            continue
        # An inlined function becomes a frame of its own, with an id next to the real frame's.
        ids = [*(frame["stack"] + level for level in range(len(chain))), frame["parent"]]
        for source, stack, parent in zip(chain, ids, ids[1:], strict=False):
            resolved.append(frame | source._asdict() | {"stack": stack, "parent": parent})
    return columns_from_records(table, resolved)
