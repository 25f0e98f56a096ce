"""Compares the kernels of two profiles, from any two sources."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

from gputime.analyses.capture.verdict import judge_capture
from gputime.analyses.summaries import statistics
from gputime.analyses.untimed import count_untimed, stand_ins_sql, with_stand_ins
from gputime.errors import GputimeError
from gputime.profile.database import literal
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.symbols.demangle import demangle
from gputime.symbols.spelling import common_spelling, without_signature
from gputime.units import counted

# A change in the mean counts when it is this many standard errors, and at least this share: with
# enough launches, even the drift between two runs of one program is "significant".
_STANDARD_ERRORS = 3
_SMALLEST_CHANGE = 0.02
_UNKNOWN_TIMES = "unknown_times"


@dataclass(frozen=True)
class Side:
    calls: int
    total_ns: int
    mean_ns: int | None
    stddev_ns: int | None


@dataclass(frozen=True)
class KernelChange:
    name: str
    status: str  # appeared, vanished, slower, faster or unchanged
    cause: str | None  # count, time per call, or both
    beyond_spread: bool | None  # of the time per call; None with too few launches to tell
    change_ns: int
    from_count_ns: int
    from_time_per_call_ns: int
    old: Side | None
    new: Side | None


@dataclass(frozen=True)
class Compared:
    profile: str
    kernels: int
    estimated: int  # of those: the ones with stand-in times
    total_ns: int
    problems: list[Problem]


@dataclass(frozen=True)
class Diff:
    old: Compared
    new: Compared
    change_ns: int
    change_percent: float | None  # None when the old profile has no kernel time
    kernels: list[KernelChange]

    def rose_above(self, percent: float) -> bool:
        """Raises GputimeError instead of saying no, where a rise may be among what is missing."""
        old, new = self.old, self.new
        if self.change_ns > 0 if self.change_percent is None else self.change_percent > percent:
            return True
        lacks_kernels = new.kernels < old.kernels and (new.problems or not new.kernels)
        if lacks_kernels or any(each.id == _UNKNOWN_TIMES for each in new.problems):
            raise GputimeError(
                f"{new.profile} is incomplete and lacks some kernels' times, so it cannot pass.",
                f"See why with `gputime report {new.profile}`.",
            )
        return False


def diff(old: Profile, new: Profile) -> Diff:
    before, after = _kernels(old), _kernels(new)
    changes = [
        _compare(new_name or old_name or "", before.get(old_name), after.get(new_name))
        for old_name, new_name in _pair(list(filter(None, before)), list(filter(None, after)))
    ]
    changes = [each for each in changes if not any(map(_is_unknown, (each.old, each.new)))]
    changes.sort(key=lambda each: (each.status == "unchanged", -abs(each.change_ns), each.name))
    first, second = _compared(old, before), _compared(new, after)
    change_ns = second.total_ns - first.total_ns
    percent = 100 * change_ns / first.total_ns if first.total_ns else None
    return Diff(first, second, change_ns, percent, changes)


def _kernels(profile: Profile) -> dict[str | None, Side]:
    """By GNU's name for each symbol, since that is the spelling that most sources can be given."""
    renamed = {
        symbol: demangle(symbol)
        for name, symbol in profile.rows("SELECT DISTINCT name, symbol FROM kernels")
        if symbol and demangle(symbol) not in (name, symbol)
    }
    source = with_stand_ins(profile)
    if renamed:
        pairs = ", ".join(
            f"({literal(symbol)}, {literal(name)})" for symbol, name in renamed.items()
        )
        source = f"""(
            SELECT coalesce(gnu_name, name) AS name, start_ns, end_ns
            FROM {source} LEFT JOIN (VALUES {pairs}) AS renamed(symbol, gnu_name) USING (symbol))"""
    if profile.has("graphs"):  # traced as wholes, with no kernels of their own
        source = f"(SELECT name, start_ns, end_ns FROM {source} UNION ALL SELECT name, start_ns, end_ns FROM graphs)"
    return {
        row["name"]: Side(row["calls"], row["total_ns"] or 0, row["mean_ns"], row["stddev_ns"])
        for row in statistics(profile, source, ["name"], {})
    }


def _pair(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    """Exact names first, then ever looser spellings, each only where it is unambiguous."""
    keys: tuple[Callable[[str], str], ...] = (
        str,
        common_spelling,
        lambda name: common_spelling(without_signature(name)),
    )
    pairs: list[tuple[str | None, str | None]] = []
    for key in keys:
        old_by_key, new_by_key = _unique_by(old, key), _unique_by(new, key)
        found = {old_by_key[each]: new_by_key[each] for each in old_by_key.keys() & new_by_key}
        pairs += found.items()
        matched = set(found.values())
        old = [name for name in old if name not in found]
        new = [name for name in new if name not in matched]
    return [*pairs, *((name, None) for name in old), *((None, name) for name in new)]


def _unique_by(names: list[str], key: Callable[[str], str]) -> dict[str, str]:
    keys = list(map(key, names))
    uses = Counter(keys)
    return {each: name for each, name in zip(keys, names, strict=True) if uses[each] == 1}


def _compare(name: str, old: Side | None, new: Side | None) -> KernelChange:
    change_ns = (new.total_ns if new else 0) - (old.total_ns if old else 0)
    if not old or not new:
        status = "appeared" if new else "vanished"
        return KernelChange(name, status, "count", None, change_ns, change_ns, 0, old, new)

    from_count_ns = (new.calls - old.calls) * old.total_ns // old.calls
    old_mean, new_mean = old.total_ns / old.calls, new.total_ns / new.calls
    is_large = abs(new_mean - old_mean) > _SMALLEST_CHANGE * old_mean
    beyond_spread = None
    if old.stddev_ns is not None and new.stddev_ns is not None:
        error = sqrt(old.stddev_ns**2 / old.calls + new.stddev_ns**2 / new.calls)
        beyond_spread = is_large and abs(new_mean - old_mean) > _STANDARD_ERRORS * error
    causes = ["count"] if old.calls != new.calls else []
    if is_large and beyond_spread is not False:
        causes.append("time per call")
    trend = new_mean - old_mean if "time per call" in causes else change_ns
    status = "unchanged" if not causes or not trend else "slower" if trend > 0 else "faster"
    cause = "both" if len(causes) == 2 else next(iter(causes), None)
    shares = (from_count_ns, change_ns - from_count_ns)
    return KernelChange(name, status, cause, beyond_spread, change_ns, *shares, old, new)


def _is_unknown(side: Side | None) -> bool:
    return side is not None and side.mean_ns is None


def _compared(profile: Profile, kernels: dict[str | None, Side]) -> Compared:
    problems = judge_capture(profile).problems
    if untimed := count_untimed(profile):
        (unknown,) = profile.row(
            f"SELECT count(*) FROM {stand_ins_sql(profile)} WHERE end_ns IS NULL"
        )
        untimed -= unknown
        if unknown:
            message = (
                f"The total lacks {counted(unknown, 'launch', 'launches')} whose time is not known."
            )
            problems = [*problems, Problem(_UNKNOWN_TIMES, message, "Record it again.")]
    return Compared(
        profile.name,
        kernels=sum(side.calls for side in kernels.values()),
        estimated=untimed,
        total_ns=sum(side.total_ns for side in kernels.values()),
        problems=problems,
    )
