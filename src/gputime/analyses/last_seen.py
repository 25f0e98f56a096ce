"""What a process that is still running, or that ended early, was last doing."""

from collections import defaultdict
from dataclasses import dataclass

from gputime.analyses.source_lines import SourceMap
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


def last_seen(profile: Profile, sources: SourceMap) -> list[LastSeen]:
    found = []
    for number, process in profile.each_process():
        own = process.only_process
        if own.state.ended or own.state.end_ns is None:
            continue
        threads = _threads(number, process, own.state.end_ns, sources)
        name, end_ns = process.row("SELECT arg_max(name, end_ns), max(end_ns) FROM gpu_work")
        if threads or name:
            time_ns = max(own.state.end_ns, end_ns or 0)
            found.append(LastSeen(number, own.label, time_ns, threads, name, end_ns))
    return sorted(found, key=lambda each: not any(thread.call for thread in each.threads))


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
