"""nvprof's NVTX section: for each range, the work that was launched inside it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from gputime.nvprof.layout import Style
from gputime.nvprof.names import work_name
from gputime.nvprof.rows import CALLS, RANGES, WORK
from gputime.nvprof.summary import Group, summary_lines
from gputime.profile.profile import Profile
from gputime.reports.terminal import printable

UNNAMED = "<unnamed>"
_COMPARED_CHARACTERS = 256


def nvtx_lines(
    process: Profile, style: Style, with_gpu: bool, with_api: bool, last: Sequence[Group]
) -> Iterator[str]:
    ranges = process.rows(
        f"""
        SELECT coalesce(thread, 0) AS thread, domain, min(name) AS shown, list((start_ns, end_ns))
        FROM {RANGES} WHERE kind <> 'mark' AND end_ns NOT NULL
        GROUP BY 1, domain, left(name, {_COMPARED_CHARACTERS}) ORDER BY thread, domain NULLS LAST, shown
        """
    )
    markers, unended = process.row(f"SELECT count(*), count(*) - count(end_ns) FROM {RANGES}")
    if not markers:
        return
    prefix = style.prefix
    yield ""
    yield f"{prefix}NVTX result:"
    if unended:
        yield f"{prefix}Warning: Found {unended} invalid range marker(s)"
    names = dict(process.rows("SELECT thread, name FROM threads"))
    launches = _launches(process)
    for thread, of_thread in groupby(ranges, lambda row: row[0]):
        yield f'{prefix}  Thread "{printable(names.get(thread) or UNNAMED)}" (id = {thread})'
        for domain, of_domain in groupby(of_thread, lambda row: row[1]):
            yield f'{prefix}    Domain "{printable(domain or UNNAMED)}"'
            for _, _, name, spans in of_domain:
                own, gpu, api = _groups(name, spans, launches[thread], style)
                yield f'{prefix}      Range "{printable(name)}"'
                shown = [group for group, has in ((gpu, with_gpu), (api, with_api)) if has]
                yield from summary_lines([own, *shown, *last], style)
                yield ""


def _launches(process: Profile) -> defaultdict[int, list[Any]]:
    """By thread and then by start, each with its work."""
    by_thread = defaultdict(list)
    for thread, *launch in process.rows(
        f"""
        SELECT coalesce(thread, 0), start_ns, end_ns, name, work FROM {CALLS}
        JOIN (SELECT correlation, list((kind, name, symbol, end_ns - start_ns) ORDER BY start_ns) AS work
              FROM {WORK} GROUP BY correlation) USING (correlation)
        ORDER BY start_ns
        """
    ):
        by_thread[thread].append(launch)
    return by_thread


def _groups(
    name: str, spans: list[tuple[int, int]], launches: list[Any], style: Style
) -> tuple[Group, Group, Group]:
    own = Group("Range")
    gpu = Group("GPU activities", "No kernels were profiled in this range.")
    api = Group("API calls", "No API activities were profiled in this range.")
    inside: set[int] = set()
    for start_ns, end_ns in spans:
        own.add_one(name, end_ns - start_ns)
        edges = (
            bisect_left(launches, edge, key=lambda each: each[0]) for edge in (start_ns, end_ns + 1)
        )
        inside.update(range(*edges))
    launched = []
    for called_ns, returned_ns, call, work in (launches[place] for place in sorted(inside)):
        api.add_one(call, returned_ns - called_ns)
        launched += work
    for kind, title, symbol, ns in sorted(
        launched, key=lambda each: (each[0] != "kernel", each[2] or each[1])
    ):
        gpu.add_one(work_name(kind, title, symbol, style.demangles), ns)
    return own, gpu, api
