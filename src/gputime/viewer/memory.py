"""The blocks of a GPU's memory with their lines, from which the page adds up any moment."""

from typing import Any

from gputime.analyses.memory.blocks import Blocks
from gputime.model.run import ProcessModel

_MOST_BLOCKS = 200_000


def memory_blocks(
    process: ProcessModel, device: int | None, time_ns: int | None
) -> dict[str, Any] | None:
    """Returns the blocks that were live at that time, or all of them. Returns None if those are too many."""
    live = "true" if time_ns is None else f"start_ns <= {time_ns} AND {time_ns} < end_ns"
    rows = process.profile.rows(
        f"""SELECT start_ns, end_ns, coalesce(bytes, 0), stack FROM {Blocks(process, device).sql}
            WHERE {live} LIMIT {_MOST_BLOCKS + 1}"""
    )
    lines: dict[str, int] = {}
    blocks = [
        (*block, lines.setdefault(str(process.origins.of(stack).line or "(no line)"), len(lines)))
        for *block, stack in rows
    ]
    return {"lines": list(lines), "blocks": blocks} if len(blocks) <= _MOST_BLOCKS else None
