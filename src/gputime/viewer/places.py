"""Where on the timeline a table's row or a finding is best seen: a process, a start and an end."""

from gputime.analyses.findings.copies import COPIES_BEHIND
from gputime.analyses.findings.finding import Finding
from gputime.analyses.launches import RANGE_NAME
from gputime.profile.database import literal
from gputime.profile.profile import Profile

Place = tuple[int, int, int]

_PLACE = "(process, start_ns, end_ns)"
_TIMED = "start_ns NOT NULL AND end_ns NOT NULL"
_LONGEST, _MIDDLE = "end_ns - start_ns DESC", "abs(start_ns - (SELECT avg(start_ns) FROM examples))"
_CALLS_BEHIND = {
    "launch_bound": "kind = 'launch'",
    "needless_sync": "kind IN ('wait', 'copy')",
    "allocation_in_loop": "kind = 'allocate'",
    "module_loading": "kind IN ('load', 'launch')",
}
# These are about many small things, of which the longest is not typical.
_SEEN_IN_THE_MIDDLE = ("small_copies", "launch_bound", "needless_sync", "allocation_in_loop")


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
    on_device = f"device IS NOT DISTINCT FROM {literal(finding.device)}"
    if isinstance(gap_ns := evidence.get("longest_start_ns"), int):
        (end_ns,) = profile.row(
            f"SELECT min(start_ns) FROM gpu_work WHERE process = {process} AND start_ns > {gap_ns} AND {on_device}"
        )
        return process, gap_ns, end_ns or gap_ns
    if isinstance(first_ns := evidence.get("first_ns"), int):
        examples = f"calls WHERE start_ns = {first_ns}"
    elif finding.id in _CALLS_BEHIND:
        examples = f"calls WHERE NOT nested AND {_CALLS_BEHIND[finding.id]}"
    elif finding.id in COPIES_BEHIND:
        examples = f"copies WHERE {on_device} AND {COPIES_BEHIND[finding.id]}"
    elif isinstance(kernel := evidence.get("kernel"), str):
        examples = f"kernels WHERE {on_device} AND name = {literal(kernel)}"
    else:
        return None
    order = _MIDDLE if finding.id in _SEEN_IN_THE_MIDDLE else _LONGEST
    rows = profile.rows(
        f"""WITH examples AS (SELECT process, start_ns, end_ns FROM {examples} AND process = {process} AND {_TIMED})
            SELECT {_PLACE} FROM examples ORDER BY {order} LIMIT 1"""
    )
    return rows[0][0] if rows else None
