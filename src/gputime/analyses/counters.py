"""Hardware counters by kernel and by range."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputime.analyses.launches import RANGE_KEY, RANGE_NAME, sums_by_range
from gputime.analyses.roofline import Roofline, roofline_of
from gputime.analyses.timeline import NONE
from gputime.counters.definitions import DURATION, adds_up
from gputime.profile.database import literal
from gputime.profile.profile import Profile
from gputime.units import counted

SHAPE_KEY = (
    "hash(kernels.name, grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes)"
)
_MEASURED = "metrics JOIN kernels USING (process, correlation)"


@dataclass(frozen=True)
class Spread:
    unit: str | None
    mean: float | None
    min: float | None
    max: float | None


@dataclass(frozen=True)
class KernelCounters:
    name: str
    launches: int
    measured: int
    metrics: dict[str, Spread]
    roofline: Roofline | None


@dataclass(frozen=True)
class Value:
    unit: str | None
    value: float | None


@dataclass(frozen=True)
class RangeCounters:
    """Counts are summed over all the range's kernels, and the rest averaged by their time."""

    name: str
    kernels: int
    measured: int
    estimated: int  # from measured launches of the same kernel and shape
    metrics: dict[str, Value]


@dataclass(frozen=True)
class Counters:
    plan: str
    passes: int | None
    kernels: list[KernelCounters]
    ranges: list[RangeCounters] | None  # with --metrics-by range


def counters(profile: Profile) -> Counters | None:
    if not profile.has("metrics"):
        return None
    notes = (each.state.notes.get("counter_passes", "") for each in profile.processes.values())
    passes = max((int(each) for each in notes if each.isdecimal()), default=None)
    by_range = profile.options.metrics_by == "range"
    return Counters(
        _plan(profile, passes),
        passes,
        kernel_counters(profile),
        _by_range(profile) if by_range else None,
    )


def kernel_counters(profile: Profile) -> list[KernelCounters]:
    """The kernels that take longest come first."""
    spreads: defaultdict[str, dict[str, Spread]] = defaultdict(dict)
    for kernel, metric, *spread in profile.rows(
        f"""
        SELECT kernels.name, metrics.name, any_value(unit), avg(value), min(value), max(value)
        FROM {_MEASURED} WHERE metrics.name NOT NULL GROUP BY ALL ORDER BY min(position), metrics.name
        """
    ):
        spreads[kernel][metric] = Spread(*spread)
    rows = profile.rows(
        """
        SELECT name, count(*), count(is_measured) AS measured, avg(end_ns - start_ns) FROM kernels
        LEFT JOIN (SELECT DISTINCT process, correlation, true AS is_measured FROM metrics) USING (process, correlation)
        GROUP BY name HAVING measured > 0 ORDER BY name
        """
    )

    def total_ns(row: tuple[str, int, int, float | None]) -> float:
        duration = spreads[row[0]].get(DURATION)
        return row[1] * (row[3] or (duration and duration.mean) or 0)

    rooflines = roofline_of(profile)
    return [
        KernelCounters(name, launches, measured, spreads[name], rooflines.get(name))
        for name, launches, measured, _ in sorted(rows, key=total_ns, reverse=True)
    ]


def _plan(profile: Profile, passes: int | None) -> str:
    options = profile.options
    kernels, measured, distorted, in_graphs = profile.row(
        """
        SELECT count(*), (SELECT count(*) FROM kernels SEMI JOIN metrics USING (process, correlation)),
               count(*) FILTER (distorted), count(graph) FROM kernels
        """
    )
    how = ""
    if passes == 1 and not distorted:
        how = ", in one pass with no replay"
    elif passes and options.rerun:
        how = f", over {passes} runs of the program"
    elif passes:
        which = "" if options.metrics_first else " the first 3 of each kernel and shape"
        how = f", by replaying{which or ' each'}" + (f" {passes} times" if passes > 1 else "")
    sentences = [f"{measured:,} of {counted(kernels, 'kernel')} measured{how}."]
    if in_graphs:
        sentences.append("Kernels in graphs cannot be.")
    if distorted:
        sentences.append(
            "Their times are left out; those of calls and ranges include the measuring."
        )
    elif passes:
        sentences.append("They ran one at a time, which adds idle time.")
    return " ".join(sentences)


def _by_range(profile: Profile) -> list[RangeCounters]:
    metrics = profile.rows(
        "SELECT name, any_value(unit) FROM metrics WHERE name NOT NULL GROUP BY name ORDER BY min(position), name"
    )
    sums: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for _, process in profile.each_process():
        if process.has("ranges") and process.has("metrics"):
            for column, by_key in _sums(process, [name for name, _ in metrics]):
                for key, total in by_key.items():
                    sums[key][column] += total

    def value(own: dict[str, float], name: str) -> float | None:
        if not own[f"weight {name}"]:
            return None
        return own[f"sum {name}"] / (1 if adds_up(name) else own[f"weight {name}"])

    names = dict(
        profile.rows(
            f"SELECT DISTINCT {RANGE_KEY}, concat_ws(':', domain, {RANGE_NAME}) FROM ranges"
        )
    )
    ordered = sorted(sums.items(), key=lambda each: (-each[1][f"sum {DURATION}"], names[each[0]]))
    return [
        RangeCounters(
            names[key],
            round(own["kernels"]),
            round(own["measured"]),
            round(own["estimated"]),
            {name: Value(unit, value(own, name)) for name, unit in metrics},
        )
        for key, own in ordered
        if own["kernels"]
    ]


def _sums(process: Profile, metrics: list[str]) -> Iterator[tuple[str, dict[int, float]]]:
    def per_launch(metric: str) -> str:
        """The measured value, or else the mean of its kind."""
        return f"""(
            SELECT correlation, coalesce(value, avg(value) OVER (PARTITION BY {SHAPE_KEY})) AS value
            FROM kernels LEFT JOIN (SELECT correlation, value FROM metrics WHERE name = {literal(metric)})
            USING (correlation) WHERE graph IS NULL)"""

    def by_range(columns: dict[str, str], source: str) -> Iterator[tuple[str, dict[int, float]]]:
        values = ", ".join(
            f"coalesce({sql}, 0)::DOUBLE AS c{place}" for place, sql in enumerate(columns.values())
        )
        rows = process.arrays(
            f"""
            SELECT start_ns, coalesce(thread, {NONE}) AS thread, {values} FROM {source}
            JOIN (SELECT correlation, start_ns, thread FROM calls WHERE NOT nested AND start_ns NOT NULL)
            USING (correlation) ORDER BY start_ns
            """
        )
        for place, column in enumerate(columns if len(rows["thread"]) else ()):
            yield (
                column,
                sums_by_range(
                    process, rows["start_ns"], rows["thread"], np.asarray(rows[f"c{place}"])
                ),
            )

    coverage = f"""(
        SELECT correlation, measured,
               graph IS NULL AND NOT measured AND bool_or(measured) OVER (PARTITION BY {SHAPE_KEY}) AS estimated
        FROM (SELECT *, correlation IN (SELECT correlation FROM metrics) AS measured FROM kernels) AS kernels)"""
    yield from by_range(
        {"kernels": "1", "measured": "measured::INT", "estimated": "estimated::INT"}, coverage
    )
    for metric in metrics:
        weight = "1" if adds_up(metric) else "coalesce(times.value, 1)"
        source = (
            f"{per_launch(metric)} AS own JOIN {per_launch(DURATION)} AS times USING (correlation)"
        )
        columns = {
            f"sum {metric}": f"own.value * {weight}",
            f"weight {metric}": f"if(own.value IS NULL, 0, {weight})",
        }
        yield from by_range(columns, source)
