"""What was sampled from each GPU over time."""

from dataclasses import dataclass

from gputime.analyses.windows import WINDOWS_SQL
from gputime.profile.profile import Profile

STRETCHES = 24
# The collector cannot know when a window's kernels end, so it samples for longer.
_IN_WINDOWS = f"""(
    SELECT samples.* FROM samples
    ASOF LEFT JOIN {WINDOWS_SQL} AS spans ON samples.process = spans.process AND end_ns > opened
    WHERE start_ns < reach OR samples.process NOT IN (SELECT process FROM windows))"""


@dataclass(frozen=True)
class Sampled:
    name: str
    process: int
    device: int | None
    unit: str | None
    mean: float
    min: float
    max: float
    over_time: list[float | None]  # the means of equal stretches


def samples_in_windows(profile: Profile) -> str:
    return _IN_WINDOWS if profile.has("windows") else "samples"


def sampled(profile: Profile) -> list[Sampled]:
    if not profile.has("samples"):
        return []
    rows = profile.rows(
        f"""
        WITH known AS (
            SELECT *, greatest(1, end_ns - start_ns) AS ns FROM {samples_in_windows(profile)}
            WHERE value NOT NULL AND name NOT NULL AND start_ns <= end_ns
        ), spread AS (
            SELECT known.*, unnest(generate_series({_stretch("start_ns")}, {_stretch("end_ns")})) AS stretch,
                   stretch = {_stretch("start_ns")} AS is_first
            FROM known, (SELECT min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM known)
        ), stretches AS (
            SELECT name, process, device, stretch, any_value(unit) AS unit, min(position) AS position,
                   sum(value * ns) FILTER (is_first) AS total, sum(ns) FILTER (is_first) AS ns,
                   avg(value) AS mean, min(value) AS least, max(value) AS most
            FROM spread GROUP BY ALL
        )
        SELECT name, process, device, any_value(unit), sum(total) / sum(ns), min(least), max(most),
               list((stretch, mean))
        FROM stretches GROUP BY name, process, device ORDER BY process, device, min(position), name
        """
    )
    return [
        Sampled(
            name,
            process,
            device,
            unit,
            mean,
            least,
            most,
            list(map(dict(means).get, range(STRETCHES))),
        )
        for name, process, device, unit, mean, least, most, means in rows
    ]


def _stretch(time: str) -> str:
    return f"(({time} - first_ns)::HUGEINT * {STRETCHES} // (last_ns - first_ns + 1))::BIGINT"
