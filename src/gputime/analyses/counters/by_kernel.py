"""Hardware counters by kernel and by range."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputime.analyses.counters.roofline import Roofline, roofline_of
from gputime.analyses.sweep.summary import Summary
from gputime.counters.definitions import DURATION, adds_up
from gputime.model.events import NONE
from gputime.model.ownership import range_name_id, sums_by_range_name
from gputime.model.run import ProcessModel
from gputime.model.stand_ins import SHAPE_KEY
from gputime.profile.database import literal
from gputime.profile.profile import Profile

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
class Measuring:
    """How many kernels had their counters measured, and how."""

    kernels: int
    measured: int
    replayed: int
    in_graphs: int
    passes: int | None
    by_rerun: bool
    chosen_launches: bool  # whether the user said which launches to measure


@dataclass(frozen=True)
class MeasuredCounters:
    measuring: Measuring
    kernels: list[KernelCounters]
    ranges: list[RangeCounters] | None  # with --metrics-by range


def measured_counters(summary: Summary) -> MeasuredCounters | None:
    profile = summary.model.profile
    if not profile.has("metrics"):
        return None
    notes = (each.state.notes.get("counter_passes", "") for each in profile.processes.values())
    passes = max((int(each) for each in notes if each.isdecimal()), default=None)
    by_range = profile.options.metrics_by == "range"
    kernels, measured, replayed, in_graphs = profile.row(
        """
        SELECT count(*), (SELECT count(*) FROM kernels SEMI JOIN metrics USING (process, correlation)),
               count(*) FILTER (distorted), count(graph) FROM kernels
        """
    )
    options = profile.options
    return MeasuredCounters(
        Measuring(
            kernels,
            measured,
            replayed,
            in_graphs,
            passes,
            options.rerun,
            bool(options.metrics_first),
        ),
        kernel_counters(profile),
        _by_range(summary) if by_range else None,
    )


def kernel_counters(profile: Profile) -> list[KernelCounters]:
    """Returns the measured kernels, those that take longest first."""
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


def _by_range(summary: Summary) -> list[RangeCounters]:
    profile = summary.model.profile
    metrics = profile.rows(
        "SELECT name, any_value(unit) FROM metrics WHERE name NOT NULL GROUP BY name ORDER BY min(position), name"
    )
    sums: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for process in summary.model.processes():
        if process.profile.has("ranges") and process.profile.has("metrics"):
            for column, key, total in _sums(process, [name for name, _ in metrics]):
                sums[key][column] += total

    def value(own: dict[str, float], name: str) -> float | None:
        if not own[f"weight {name}"]:
            return None
        return own[f"sum {name}"] / (1 if adds_up(name) else own[f"weight {name}"])

    names = {
        range_name_id(label): label.name if label.domain is None else f"{label.domain}:{label.name}"
        for process in summary.processes.values()
        for label in process.ranges.labels.values()
    }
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


def _sums(process: ProcessModel, metrics: list[str]) -> Iterator[tuple[str, int, float]]:
    """Yields the terms of each range's counter totals, as (total's name, range name's id, amount).

    The totals are `kernels`, `measured`, `estimated`, and `sum METRIC` and `weight METRIC` for each
    metric. The caller adds up the amounts.
    """

    def per_launch(metric: str) -> str:
        """Returns SQL for each launch's measured value, or else the mean for its kernel and shape."""
        return f"""(
            SELECT correlation, coalesce(value, avg(value) OVER (PARTITION BY {SHAPE_KEY})) AS value
            FROM kernels LEFT JOIN (SELECT correlation, value FROM metrics WHERE name = {literal(metric)})
            USING (correlation) WHERE graph IS NULL)"""

    def by_range(columns: dict[str, str], source: str) -> Iterator[tuple[str, int, float]]:
        values = ", ".join(
            f"coalesce({sql}, 0)::DOUBLE AS c{place}" for place, sql in enumerate(columns.values())
        )
        rows = process.profile.arrays(
            f"""
            SELECT start_ns, coalesce(thread, {NONE}) AS thread, {values} FROM {source}
            JOIN (SELECT correlation, start_ns, thread FROM calls WHERE NOT nested AND start_ns NOT NULL)
            USING (correlation) ORDER BY start_ns
            """
        )
        for place, column in enumerate(columns):
            keys, sums = sums_by_range_name(
                process, rows["start_ns"], rows["thread"], np.asarray(rows[f"c{place}"])
            )
            yield from (
                (column, key, total)
                for key, total in zip(keys.tolist(), sums.tolist(), strict=True)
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
