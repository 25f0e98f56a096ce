"""Where on the timeline a table's row or a finding is best seen: a process, a start and an end."""

from gputime.analyses.findings.finding import Finding
from gputime.analyses.launches import RANGE_NAME
from gputime.profile.database import literal
from gputime.profile.profile import Profile

Place = tuple[int, int, int]

_PLACE = "(process, start_ns, end_ns)"
_TIMED = "start_ns NOT NULL AND end_ns NOT NULL"
_LONGEST, _MIDDLE = "end_ns - start_ns DESC", "abs(start_ns - (SELECT avg(start_ns) FROM examples))"
_COPIES = "copies WHERE cause IS NULL"
_EXAMPLES = {
    "pageable_copies": (
        f"{_COPIES} AND 'pageable' IN (source_memory, destination_memory)",
        _LONGEST,
    ),
    "copies_not_overlapped": (_COPIES, _LONGEST),
    "small_copies": (f"{_COPIES} AND bytes <= 65536", _MIDDLE),
    "launch_bound": ("calls WHERE kind = 'launch' AND NOT nested", _MIDDLE),
    "needless_sync": ("calls WHERE kind IN ('wait', 'copy') AND NOT nested", _MIDDLE),
    "allocation_in_loop": ("calls WHERE kind = 'allocate' AND NOT nested", _MIDDLE),
    "module_loading": ("calls WHERE NOT nested AND kind IN ('load', 'launch')", _LONGEST),
}


def longest_of_each(profile: Profile) -> dict[str, dict[str, Place]]:
    sources = {
        "gpu": ("name", "gpu_work"),
        "calls": ("name", "(FROM calls WHERE NOT nested)"),
        "ranges": (RANGE_NAME, "(FROM ranges WHERE kind <> 'python')"),
    }
    return {
        table: dict(
            profile.rows(
                f"SELECT {name}, arg_max({_PLACE}, end_ns - start_ns) FROM {rows} WHERE {_TIMED} GROUP BY 1"
            )
        )
        for table, (name, rows) in sources.items()
    }


def place_of(finding: Finding, profile: Profile) -> Place | None:
    process, evidence = finding.process, finding.evidence
    if process is None:
        return None
    if isinstance(gap_ns := evidence.get("longest_start_ns"), int):
        (end_ns,) = profile.row(
            f"""SELECT min(start_ns) FROM gpu_work WHERE process = {process} AND start_ns > {gap_ns}
                AND device IS NOT DISTINCT FROM {literal(finding.device)}"""
        )
        return process, gap_ns, end_ns or gap_ns
    if isinstance(first_ns := evidence.get("first_ns"), int):
        examples, order = f"calls WHERE start_ns = {first_ns}", _LONGEST
    elif isinstance(kernel := evidence.get("kernel"), str):
        examples, order = f"kernels WHERE name = {literal(kernel)}", _LONGEST
    else:
        examples, order = _EXAMPLES.get(finding.id, ("kernels WHERE true", _LONGEST))
    rows = profile.rows(
        f"""WITH examples AS (SELECT process, start_ns, end_ns FROM {examples} AND process = {process} AND {_TIMED})
            SELECT {_PLACE} FROM examples ORDER BY {order} LIMIT 1"""
    )
    return rows[0][0] if rows else None
