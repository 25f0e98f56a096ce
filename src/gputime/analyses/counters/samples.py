"""What was sampled from each GPU over time."""

from dataclasses import dataclass

from gputime.analyses.sweep.summary import summarise
from gputime.model.intervals import ALWAYS
from gputime.profile.profile import Profile

STRETCHES = 24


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
    """Returns SQL for the samples that overlap a recording window or the work launched in it.

    The collector cannot know when a window's kernels end, so it samples for longer than that.
    """
    if not (profile.has("windows") and profile.has("samples")):
        return "samples"
    spans: list[list[int]] = []
    for number, process in summarise(profile).processes.items():
        covered = process.coverage.recorded if len(process.model.windows) else ALWAYS
        spans += (
            [number, *span]
            for span in zip(covered.starts.tolist(), covered.ends.tolist(), strict=True)
        )
    return f"""(
        SELECT samples.* FROM samples ASOF JOIN (SELECT unnest({spans}::BIGINT[][]) AS span)
        ON process = span[1] AND end_ns > span[2] WHERE start_ns < span[3])"""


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
