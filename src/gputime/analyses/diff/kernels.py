"""Compares each kernel's total time in the whole of two runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

from gputime.analyses.capture.observation import Noticed, Observation
from gputime.analyses.capture.verdict import judge_capture
from gputime.analyses.totals.reducers import UNTIMED
from gputime.analyses.totals.statistics import statistics
from gputime.model.groups import Groups
from gputime.model.stand_ins import count_untimed, stand_ins_sql, with_stand_ins
from gputime.profile.profile import Profile
from gputime.symbols.demangle import demangle
from gputime.symbols.spelling import common_spelling, without_signature

# A change in the mean counts when it is this many standard errors, and at least this share: with
# enough launches, even the drift between two runs of one program is "significant".
_STANDARD_ERRORS = 3
_SMALLEST_CHANGE = 0.02


class UnknownTimes(Observation, frozen=True):
    launches: int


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
class KernelTotal:
    """One side of a comparison."""

    profile: str
    kernels: int
    estimated: int  # how many of the kernels have stand-in times
    total_ns: int
    problems: list[Noticed]


@dataclass(frozen=True)
class Comparison:
    old: KernelTotal
    new: KernelTotal
    kernels: list[KernelChange]


def compare(old: Profile, new: Profile) -> Comparison:
    before, after = _kernels(old), _kernels(new)
    changes = [
        _compare(new_name or old_name or "", before.get(old_name), after.get(new_name))
        for old_name, new_name in pair_names(list(filter(None, before)), list(filter(None, after)))
    ]
    changes = [each for each in changes if not any(map(_is_unknown, (each.old, each.new)))]
    changes.sort(key=lambda each: (each.status == "unchanged", -abs(each.change_ns), each.name))
    return Comparison(_total(old, before), _total(new, after), changes)


def _kernels(profile: Profile) -> dict[str | None, Side]:
    """Returns each kernel's launch count and times, by name.

    A kernel's symbol, if the profile has it, is demangled again, so that profiles from different
    tools spell the name alike.
    """
    # A graph that was traced as a whole has no kernels of its own, so it counts as one.
    source = f"""(
        SELECT (hash(name, symbol) >> 1)::BIGINT AS label, * FROM (
            SELECT name, symbol, end_ns - start_ns AS ns FROM {with_stand_ins(profile)}
            UNION ALL SELECT name, NULL, end_ns - start_ns FROM graphs))"""
    names = {
        label: demangle(symbol) if symbol and demangle(symbol) != symbol else name
        for label, name, symbol in profile.rows(
            f"SELECT DISTINCT label, name, symbol FROM {source}"
        )
    }
    rows = profile.arrays(
        f"SELECT label, coalesce(ns, {UNTIMED}) AS ns, count(*) AS count FROM {source} GROUP BY ALL"
    )
    durations = Groups({"label": rows["label"], "ns": rows["ns"]}, {"count": rows["count"]})
    return {
        name: Side(each.calls, each.total_ns or 0, each.mean_ns, each.stddev_ns)
        for name, each in statistics(durations, names).items()
    }


def pair_names(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    """Matches names exactly first, and then by ever looser spellings, each only where it is unambiguous."""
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


def _total(profile: Profile, kernels: dict[str | None, Side]) -> KernelTotal:
    problems = judge_capture(profile).problems
    if untimed := count_untimed(profile):
        (unknown,) = profile.row(
            f"SELECT count(*) FROM {stand_ins_sql(profile)} WHERE end_ns IS NULL"
        )
        untimed -= unknown
        if unknown:
            problems = [*problems, UnknownTimes(unknown)]
    return KernelTotal(
        profile.name,
        kernels=sum(side.calls for side in kernels.values()),
        estimated=untimed,
        total_ns=sum(side.total_ns for side in kernels.values()),
        problems=problems,
    )
