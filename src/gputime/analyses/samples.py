"""What was sampled from each GPU over time."""

from dataclasses import dataclass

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


def sampled(profile: Profile) -> list[Sampled]:
    if not profile.has("samples"):
        return []
    rows = profile.rows(
        f"""
        WITH known AS (
            SELECT *, greatest(1, end_ns - start_ns) AS ns FROM samples
            WHERE value NOT NULL AND name NOT NULL AND start_ns NOT NULL
        ), stretches AS (
            SELECT name, process, device, any_value(unit) AS unit, min(position) AS position,
                   ((start_ns - first_ns)::HUGEINT * {STRETCHES} // (last_ns - first_ns + 1))::INTEGER AS stretch,
                   sum(value * ns) AS total, sum(ns) AS ns, min(value) AS least, max(value) AS most
            FROM known, (SELECT min(start_ns) AS first_ns, max(start_ns) AS last_ns FROM known) GROUP BY ALL
        )
        SELECT name, process, device, any_value(unit), sum(total) / sum(ns), min(least), max(most),
               list((stretch, total / ns))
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
