"""What a process that is still running, or that ended early, was last doing."""

from collections import defaultdict
from dataclasses import dataclass, field

from gputime.analyses.host.last_stacks import LastStack, last_stacks
from gputime.analyses.sweep.summary import Summary
from gputime.model.source_lines import SourceMap
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class ThreadActivity:
    thread: int | None
    call: str | None
    in_call_ns: int | None
    place: str | None
    ranges: list[str]  # outermost first


@dataclass(frozen=True)
class LastSeen:
    process: int
    label: str
    time_ns: int
    threads: list[ThreadActivity]  # those inside a CUDA call or a range
    last_work: str | None
    last_work_end_ns: int | None
    stacks: list[LastStack] = field(default_factory=list)


def last_seen(summary: Summary) -> list[LastSeen]:
    found = []
    for number, process in summary.processes.items():
        profile = process.model.profile
        own = profile.only_process
        if own.state.ended or own.state.end_ns is None:
            continue
        threads = _threads(number, profile, own.state.end_ns, summary.model.sources)
        name, end_ns = None, max(process.landmarks.last_work_ns.values(), default=None)
        if end_ns is not None:
            (name,) = profile.row(f"SELECT min(name) FROM gpu_work WHERE end_ns = {end_ns}")
        if threads or name:
            stacks = last_stacks(profile, number)
            time_ns = max(own.state.end_ns, end_ns or 0)
            found.append(LastSeen(number, own.label, time_ns, threads, name, end_ns, stacks))
    found += _programs_with_only_stacks(summary.model.profile, {each.process for each in found})
    return sorted(found, key=lambda each: not any(thread.call for thread in each.threads))


def _programs_with_only_stacks(profile: Profile, described: set[int]) -> list[LastSeen]:
    """Returns the launchers' own programs that were killed or still run, and have shown no GPU work."""
    stopped = {
        (each.id, each.program_pid)
        for each in profile.invocations
        if each.status is None or each.status < 0
    }
    found = []
    for number in sorted(set(profile.sampled_numbers) - described) if stopped else ():
        state = profile.sampling.processes[number].state
        has_ended = number in profile.processes and profile.processes[number].state.ended
        if (state.invocation, state.pid) in stopped and not has_ended:
            stacks = last_stacks(profile, number)
            found.append(
                LastSeen(number, f"pid {state.pid}", state.end_ns or 0, [], None, None, stacks)
            )
    return [each for each in found if each.stacks]


def _threads(
    number: int, process: Profile, now_ns: int, sources: SourceMap
) -> list[ThreadActivity]:
    is_open = "end_ns IS NULL AND start_ns NOT NULL"
    ranges = defaultdict(list)
    for thread, name in process.rows(
        f"SELECT thread, name FROM ranges WHERE {is_open} ORDER BY start_ns"
    ):
        ranges[thread].append(name)
    threads = []
    for thread, name, start_ns, stack in process.rows(
        f"SELECT thread, name, start_ns, stack FROM calls WHERE {is_open} AND NOT nested ORDER BY start_ns"
    ):
        place = str(sources.place(number, stack) or "") or None
        threads.append(
            ThreadActivity(thread, name, now_ns - start_ns, place, ranges.pop(thread, []))
        )
    return threads + [
        ThreadActivity(thread, None, None, None, names) for thread, names in ranges.items()
    ]
