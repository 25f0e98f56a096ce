"""Reads the sizes and the groups that torch.profiler writes beside NCCL's kernels."""

import re
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from gputime.importers.pytorch.events import Arguments, Event

_ELEMENT_BYTES = {
    r"Byte|Char|Bool|Float8.*|Float4.*": 1,
    r"Half|BFloat16|Short|UInt16": 2,
    r"Float|Int|UInt32|ComplexHalf": 4,
    r"Double|Long|UInt64|ComplexFloat": 8,
    r"ComplexDouble": 16,
}


def collective_calls(kernels: list[Event]) -> Iterator[dict[str, Any]]:
    for args in (each.args for each in kernels if isinstance(each.args.collective, str)):
        # A group's name is unique only among the ranks that are in it.
        group = crc32(f"{args.group} {args.group_ranks}".encode(errors="replace"))
        yield {
            "name": args.collective,
            "correlation": args.correlation,
            "communicator": None if args.group is None and args.group_ranks is None else group,
            "bytes": _bytes(args),
            "ranks": args.group_size
            if type(args.group_size) is int and 0 < args.group_size < 2**31
            else None,
        }


def _bytes(args: Arguments) -> int | None:
    """As NCCL counts them: for a gather or a scatter, the part of one rank, which is the smaller side."""
    size = next(
        (size for names, size in _ELEMENT_BYTES.items() if re.fullmatch(names, str(args.dtype))),
        None,
    )
    counts = [
        each
        for each in (args.elements_in, args.elements_out)
        if type(each) is int and 0 < each < 2**50
    ]
    if not (size and counts):
        return None
    return size * (min(counts) if re.search("gather|scatter", args.collective) else counts[0])
