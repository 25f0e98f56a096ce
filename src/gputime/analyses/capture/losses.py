"""Records that should be in the profile and are not."""

from collections import Counter
from collections.abc import Iterator

from gputime.analyses.launches import LaunchTotals
from gputime.counters.failures import explain
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.units import counted, listed

_LESS = "Record less, with --calls none or a window such as --duration."
_LOSSES = {
    "dropped_by_cupti": ("CUPTI dropped {}.", _LESS),
    "untimed": (
        "{} came with no timestamps: counted, but left out of all times.",
        "This is work that had not finished, or had faulted. Synchronise before the program exits.",
    ),
    "dropped_host_events": (
        "{} of calls or ranges came faster than they could be kept, or too many ranges were open.",
        _LESS,
    ),
    "unwritten": ("{} could not be written in time.", "Record to a faster disk with -o PATH."),
    "unknown_kind": (
        "{} of a kind that gputime did not ask for arrived and were skipped.",
        "Another CUPTI tool is active in the program; turn it off.",
    ),
    "internal_errors": ("The collector ran out of memory or threads for {}.", _LESS),
}


def missing_kernels(profile: Profile, launches: LaunchTotals) -> Iterator[Problem]:
    if launches.sharing_ids and profile.launches:
        yield Problem(
            "repeated_ids",
            "This CUPTI gave different calls the same id. The GPU's totals are right, but those by "
            "range and by source line are not.",
            "Use a newer CUPTI; `gputime doctor` lists them.",
        )
    elif without_work := launches.without_work:
        yield Problem(
            "missing_kernels",
            f"{without_work:,} of {counted(launches.launches, 'launch', 'launches')} "
            f"{'has' if without_work == 1 else 'have'} no kernel record.",
            "Synchronise before the program exits, and turn off any other profiler in it."
            if profile.launches
            else "Its tracer stopped before they ran, or lost them. `gputime PROGRAM` records them.",
        )


def loss_problems(profile: Profile) -> Iterator[Problem]:
    counters: Counter[str] = Counter()
    for process in profile.processes.values():
        counters.update(process.state.counters)
    for name, (message, fix) in _LOSSES.items():
        if counters[name]:
            yield Problem(name, message.format(counted(counters[name], "record")), fix)
    if unmatched := counters["unmatched_counters"]:
        yield Problem(
            "unmatched_counters",
            f"The counters of {counted(unmatched, 'launch', 'launches')} could not be matched to their kernels.",
            "With --rerun the program must launch the same kernels each time."
            if profile.options.rerun
            else "Measure fewer, with --metrics-kernel TEXT.",
        )
    if counters["sample_overflows"]:
        yield Problem(
            "samples_lost",
            "Some of the GPU's samples were not read in time.",
            "Leave the program a free core.",
        )
    yield from damage_problems(profile)


def counter_problems(profile: Profile, still_running: bool) -> Iterator[Problem]:
    notes = [each.state.notes for each in profile.processes.values()]
    problems = [each.counters_problem for each in profile.launches if each.counters_problem]
    problems += [explain(each["counters_error"]) for each in notes if "counters_error" in each]
    yield from {each.id: each for each in problems}.values()
    for error in {each["gauges_error"] for each in notes if "gauges_error" in each}:
        yield Problem(
            "no_gauges",
            f"Clocks and power are missing: {error}.",
            "Check that `nvidia-smi` works here.",
        )
    has_none = profile.options.metrics and profile.has("kernels") and not profile.has("metrics")
    was_tried = any("counter_passes" in each for each in notes)
    if has_none and not (problems or was_tried or still_running):
        yield Problem(
            "nothing_measured",
            "No launch had its counters measured.",
            "Check --metrics-kernel and --metrics-launches. Kernels in graphs, and NCCL's, are never measured.",
        )


def damage_problems(profile: Profile) -> Iterator[Problem]:
    damage = [*profile.damage]
    damage += [
        f"{what} of {each.label}" for each in profile.processes.values() for what in each.damage
    ]
    if damage:
        yield Problem(
            "damaged",
            f"Damaged and left out: {listed(damage)}.",
            "The rest passed its checksums. If this is a copy, copy it again.",
        )
