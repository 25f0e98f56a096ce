"""Totals by name: of GPU work, of CUDA calls and of ranges."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

from gputime.analyses.launches import RANGE_KEY, RANGE_NAME
from gputime.cuda.calls import RUNTIME_LOOK_UPS, START_UP_QUERIES
from gputime.profile.columns import LARGEST
from gputime.profile.database import literal, literals
from gputime.profile.profile import Profile

START_UP_ROW = "(start-up queries)"


@dataclass(frozen=True, kw_only=True)
class Summary:
    """`calls` counts every row; the times are over those that have a start and an end."""

    name: str
    calls: int
    total_ns: int | None
    share: float | None = None
    mean_ns: int | None
    median_ns: int | None
    min_ns: int | None
    max_ns: int | None
    stddev_ns: int | None


@dataclass(frozen=True, kw_only=True)
class GpuSummary(Summary):
    kind: str
    bytes: int | None = None
    pageable_bytes: int | None = None
    bytes_per_s: int | None = None


@dataclass(frozen=True, kw_only=True)
class CallSummary(Summary):
    errors: int
    by_library: dict[str, int] | None = None  # how many of the calls each library made


@dataclass(frozen=True, kw_only=True)
class RangeSummary(Summary):
    domain: str | None
    is_mark: bool
    gpu_ns: int | None


def summarise_kernels(profile: Profile) -> list[GpuSummary]:
    rows = statistics(profile, "kernels", ["name"], {}) if profile.has("kernels") else []
    return [GpuSummary(kind="kernel", **row) for row in rows]


def summarise_gpu(profile: Profile) -> list[GpuSummary]:
    summaries = summarise_kernels(profile)
    pageable = """CASE WHEN 'pageable' IN (source_memory, destination_memory) THEN bytes
                       WHEN coalesce(source_memory, destination_memory) IS NOT NULL THEN 0 END"""
    for kind, table, sums in (
        ("copy", "copies", {"pageable_bytes": pageable}),
        ("memset", "memsets", {}),
    ):
        sums |= {"bytes": "bytes", "timed_bytes": "CASE WHEN end_ns IS NOT NULL THEN bytes END"}
        for row in statistics(profile, table, ["name"], sums) if profile.has(table) else []:
            timed_bytes = row.pop("timed_bytes")
            measured = timed_bytes is not None and row["total_ns"]
            rate = timed_bytes * 10**9 // row["total_ns"] if measured else None
            own_kind = "migration" if row["name"].startswith("migration") else kind
            summaries.append(GpuSummary(kind=own_kind, bytes_per_s=rate, **row))
    if profile.has("graphs"):
        summaries += [
            GpuSummary(kind="graph", **row) for row in statistics(profile, "graphs", ["name"], {})
        ]
    # Migrations mostly happen inside the kernels that wait for them, so they have no share.
    total = sum(each.total_ns or 0 for each in summaries if each.kind != "migration")
    return [
        each if each.kind == "migration" else replace(each, share=_share(each.total_ns, total))
        for each in summaries
    ]


def summarise_calls(profile: Profile, unfold: bool = False) -> list[CallSummary]:
    """Outermost calls only: the time of a nested call is in the call around it."""
    if not profile.has("calls"):
        return []
    source = "(FROM calls WHERE NOT nested)"
    sums = {"errors": "(error IS NOT NULL)::INTEGER"}
    rows = statistics(profile, source, ["name"], sums)
    if not unfold and any(row["name"] in START_UP_QUERIES + RUNTIME_LOOK_UPS for row in rows):
        rows = statistics(profile, _with_start_up_folded(source), ["name"], sums)
    total = sum(row["total_ns"] or 0 for row in rows)
    return [CallSummary(share=_share(row["total_ns"], total), **row) for row in rows]


def summarise_ranges(profile: Profile, gpu_ns: Mapping[int, int]) -> list[RangeSummary]:
    if not profile.has("ranges"):
        return []
    source = f"""(
        SELECT * REPLACE ({RANGE_NAME} AS name), kind = 'mark' AS is_mark, {RANGE_KEY} AS key
        FROM ranges WHERE kind <> 'python')"""
    is_linked = profile.has("calls") and profile.has("gpu_work")
    summaries = []
    for row in statistics(profile, source, ["key", "name", "domain", "is_mark"], {}):
        launched_ns = gpu_ns.get(row.pop("key"), 0)
        measured = is_linked and not row["is_mark"] and (launched_ns or not profile.has("metrics"))
        summaries.append(RangeSummary(gpu_ns=launched_ns if measured else None, **row))
    return summaries


def _with_start_up_folded(calls: str) -> str:
    return f"""(
        SELECT calls.* REPLACE (
            CASE WHEN name IN ({literals(RUNTIME_LOOK_UPS)})
                   OR name IN ({literals(START_UP_QUERIES)})
                      AND start_ns < coalesce(first_work_ns, {LARGEST})
                 THEN {literal(START_UP_ROW)} ELSE name END AS name)
        FROM {calls} AS calls
        LEFT JOIN (SELECT process, min(start_ns) AS first_work_ns FROM gpu_work GROUP BY process)
        USING (process))"""


def statistics(
    profile: Profile, source: str, keys: list[str], sums: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Durations repeat, so counting each first gives exact medians in little memory. Names
    are long, so they are grouped by their hashes."""
    by = ", ".join(keys)
    result = profile.rows(
        f"""
        WITH durations AS (
            SELECT hash({by}) AS id, end_ns - start_ns AS ns, count(*) AS n
                   {"".join(f", sum({value}) AS sum_{name}" for name, value in sums.items())}
            FROM {source} GROUP BY ALL
        ), ranked AS (
            SELECT *, sum(n) OVER (PARTITION BY id ORDER BY ns) AS so_far,
                   sum(n) FILTER (ns IS NOT NULL) OVER (PARTITION BY id) AS timed
            FROM durations
        ), named AS (SELECT hash({by}) AS id, * FROM (SELECT DISTINCT {by} FROM {source}))
        SELECT any_value(timed), sum(ns::DOUBLE * ns * n), {by}, sum(n), sum(ns::HUGEINT * n),
               (min(ns) FILTER (2 * so_far >= timed)::HUGEINT
                + min(ns) FILTER (2 * so_far > timed)) // 2,
               min(ns), max(ns) {"".join(f", sum(sum_{name})" for name in sums)}
        FROM ranked JOIN named USING (id) GROUP BY {by} ORDER BY sum(ns::HUGEINT * n) DESC, {by}
        """
    )
    names = [*keys, "calls", "total_ns", "median_ns", "min_ns", "max_ns", *sums]
    rows = []
    for timed, squares, *values in result:
        row = dict(zip(names, values, strict=True))
        total = row["total_ns"]
        row["mean_ns"] = total // timed if timed else None
        spread = max(0, squares - total * total / timed) / (timed - 1) if (timed or 0) > 1 else None
        row["stddev_ns"] = None if spread is None else round(sqrt(spread))
        rows.append(row)
    return rows


def _share(part: int | None, whole: int) -> float | None:
    return part / whole if part is not None and whole else None
