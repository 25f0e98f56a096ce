from collections.abc import Mapping
from dataclasses import dataclass

from gputime.analyses.accounting import DeviceTime
from gputime.analyses.source_lines import SourceMap
from gputime.analyses.timeline import NONE
from gputime.profile.profile import Profile
from gputime.units import listed

_SMALLEST_SHARE = 0.05
_SMALLEST_NS = 1_000_000
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Finding:
    id: str
    message: str
    fix: str
    at_stake_ns: int | None  # the most that the fix could save; None for a failure
    place: str | None
    evidence: dict[str, int | float | str | None]
    process: int | None = None
    device: int | None = None


@dataclass(frozen=True)
class Subject:
    """One device of one process, as a rule sees it."""

    process: Profile
    time: DeviceTime
    sources: SourceMap

    @property
    def number(self) -> int:
        return self.time.account.process

    @property
    def on_device(self) -> str:
        device = self.time.account.device
        return "device IS NULL" if device is None else f"device = {device}"

    def runtime_chores(self) -> int:
        """GCC's OpenACC allocates, uploads and frees the arguments of every launch. No user can stop it."""
        if not self.process.has("openacc"):
            return 0
        uploads = (
            "FROM openacc WHERE name = 'enqueue_upload' AND stack NOT NULL AND subject IS NULL"
        )
        return int(self.process.row(f"SELECT count(*) {uploads}")[0])

    def matters(self, ns: float) -> bool:
        return ns >= max(_SMALLEST_NS, _SMALLEST_SHARE * self.time.working_ns)

    def place_of_work(self, table: str, condition: str) -> str | None:
        return self.whereabouts(self.ns_by_stack(table, condition))[0]

    def ns_by_stack(self, table: str, condition: str) -> dict[int, int]:
        if not self.process.has("frames"):
            return {}
        rows = self.process.rows(
            f"""
            SELECT coalesce(stack, {NONE}), sum(ns) FROM calls
            JOIN (SELECT correlation, end_ns - start_ns AS ns FROM {table}
                  WHERE {self.on_device} AND end_ns NOT NULL AND {condition} LIMIT 100000) USING (correlation)
            GROUP BY stack
            """
        )
        return dict(rows)

    def whereabouts(self, ns_by_stack: Mapping[int, int]) -> tuple[str | None, str]:
        """The line that costs most, and words for where it all happens."""
        costliest = self.sources.ns_by_place(self.number, ns_by_stack).most_common(2)
        if not costliest:
            return None, ""
        main, total_ns = str(costliest[0][0]), sum(ns_by_stack.values())
        for some in (dict(costliest[:1]), dict(costliest)):
            lines, ns = listed(list(map(str, some))), sum(some.values())
            if ns >= _NEARLY_ALL * total_ns:
                return main, at(lines) if ns == total_ns else f" (nearly all at {lines})"
        return main, f"{at(main)} and elsewhere"


def at(place: str | None) -> str:
    return f" at {place}" if place else ""
