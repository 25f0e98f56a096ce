"""The findings about a GPU's memory: that it ran out, and that it grows with each step."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.analyses.memory.allocations import Holder
from gputime.analyses.memory.blocks import Blocks, difference, total_bytes
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.cuda.failures import DEVICE_ALLOCATORS, is_out_of_memory
from gputime.frameworks import whose_code
from gputime.frameworks.known import OPENACC
from gputime.frameworks.memory_errors import Sizes, sizes_in
from gputime.model.groups import Span
from gputime.model.run import Device
from gputime.model.source_lines import Place
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST
from gputime.profile.database import literals

_PARTS, _FEWEST_STEPS = 3, 6
_EVEN = 0.4  # of the mean growth, in each part of the run; a cache that settles grows less and less
_SMALLEST_GROWTH_BYTES = 16 << 20
_LONGEST_TIME_LEFT_NS = 24 * 3600 * 10**9
_KEYS_AND_VALUES = re.compile(r"cache_utils|kv_?cache|past_key", re.IGNORECASE)
_HOLDERS_NAMED = 3


class Growth(NamedTuple):
    bytes_per_step: int
    holder: Holder  # the line that grew most
    steps_left: int | None  # after the last steady one; None if the GPU's size is not known
    allocated_ns: int | None  # when that line last allocated


@dataclass(frozen=True, kw_only=True)
class MemoryGrowth(Flaw):
    growth: Growth
    is_by_tensor: bool
    is_cached: bool  # so that, without the tensors, the line is only where the cache grew


@dataclass(frozen=True, kw_only=True)
class OutOfMemory(Flaw):
    sizes: Sizes
    live_bytes: int | None
    holders: list[Holder]
    growth: Growth | None
    is_by_tensor: bool
    is_cached: bool


class _Error(msgspec.Struct):
    """As recording/memory_hook.py writes it."""

    message: str
    frames: list[tuple[str, int | None, str]]


class _Refusal(NamedTuple):
    time_ns: int
    place: Place | None
    sizes: Sizes


def memory_flaws(summary: Summary, timed: Summary) -> Iterator[OutOfMemory | MemoryGrowth]:
    """Yields the first process that ran out of memory, or else the growth on the busiest GPU."""
    refusals = [
        (refusal, number)
        for number, each in summary.processes.items()
        if (refusal := _refusal(each))
    ]
    if refusals:
        refusal, number = min(refusals, key=lambda each: each[0].time_ns)
        yield _out_of_memory(summary.processes[number], timed.processes[number].steps, refusal)
    elif with_steps := [each for each in timed.times if each.in_steps]:
        account = max(with_steps, key=lambda each: each.totals.times.kernels).account
        process = summary.processes[account.process]
        blocks = Blocks(process.model, account.device)
        if growth := _growth(
            blocks, timed.processes[account.process].steps, _FEWEST_STEPS, _is_cached(process)
        ):
            line, time_ns = growth.holder, growth.allocated_ns
            yield MemoryGrowth(
                process=account.process,
                device=account.device,
                at_stake_ns=None,
                example=None if time_ns is None else Span(time_ns, time_ns),
                where=Whereabouts((Place(line.file, line.line, None),) if line.file else ()),
                framework=process.framework,
                growth=growth,
                is_by_tensor=blocks.are_tensors,
                is_cached=_is_cached(process),
            )


def _refusal(process: ProcessSummary) -> _Refusal | None:
    notes = process.model.state.notes
    refused = _refused_call(process)
    try:
        error = msgspec.json.decode(notes.get("out_of_memory", ""), type=_Error)
    except msgspec.DecodeError:
        return refused
    places = [Place(*each) for each in reversed(error.frames)]
    place = next((each for each in places if not whose_code.is_library_file(each.file)), None)
    sizes = sizes_in(error.message)
    return _Refusal(
        refused.time_ns if refused else _number(notes, "out_of_memory_at_ns") or 0,
        place
        or next((each for each in places if not whose_code.is_framework_file(each.file)), None),
        sizes._replace(requested=sizes.requested or (refused.sizes.requested if refused else None)),
    )


def _refused_call(process: ProcessSummary) -> _Refusal | None:
    """Returns the last request for GPU memory if it failed, and the program did not get over that."""
    labels = process.calls.labels.values()
    if not any(each.name in DEVICE_ALLOCATORS and is_out_of_memory(each.error) for each in labels):
        return None
    profile = process.model.profile
    rows = profile.rows(
        f"""SELECT start_ns, error, stack FROM calls
            WHERE name IN ({literals(DEVICE_ALLOCATORS)}) AND start_ns NOT NULL AND NOT nested
            ORDER BY start_ns DESC LIMIT 1"""
    )
    if not rows or not is_out_of_memory(rows[0][1]):
        return None
    time_ns, _, stack = rows[0]
    # With a cache, a program can go on without another request: cuDNN then does without a workspace.
    launches = f"FROM calls WHERE kind IN ('launch', 'graph') AND start_ns > {time_ns} LIMIT 1"
    if _is_cached(process) and profile.rows(launches):
        return None
    place = process.model.run.sources.place(process.model.number, stack)
    return _Refusal(
        time_ns, place, Sizes(_number(process.model.state.notes, "refused_bytes"), None, None)
    )


def _out_of_memory(process: ProcessSummary, steps: Steps | None, refusal: _Refusal) -> OutOfMemory:
    model = process.model
    table = "tensors" if model.profile.has("tensors") else "allocations"
    is_device = "true" if table == "tensors" else "memory = 'device'"
    latest = model.profile.rows(
        f"""SELECT device, start_ns FROM {table} WHERE {is_device} AND start_ns <= {refusal.time_ns}
            ORDER BY start_ns DESC, device LIMIT 1"""
    )
    # An exception is noted at the exit, when it has already freed some of what was live.
    device, time_ns = latest[0] if latest else (None, refusal.time_ns)
    blocks = Blocks(model, device)
    (live,) = blocks.live_at([time_ns])
    return OutOfMemory(
        process=model.number,
        device=device,
        at_stake_ns=None,
        example=Span(time_ns, max(time_ns, refusal.time_ns)),
        where=Whereabouts((refusal.place,), is_most=True, is_all=True)
        if refusal.place
        else Whereabouts(),
        framework=model.state.notes.get("memory_cache") or process.framework,
        sizes=refusal.sizes,
        live_bytes=refusal.sizes.allocated or total_bytes(live) or None,
        # XLA takes its whole pool at once.
        holders=[]
        if process.runs_xla
        else [each for each in blocks.by_line(live) if each.file][:_HOLDERS_NAMED],
        growth=_growth(blocks, steps, _PARTS, _is_cached(process)),
        is_by_tensor=blocks.are_tensors,
        is_cached=_is_cached(process),
    )


def _growth(
    blocks: Blocks, steps: Steps | None, fewest_steps: int, is_cached: bool
) -> Growth | None:
    """Returns the growth if each third of the steady steps has its part in it."""
    model = blocks.process
    if (
        not steps
        or steps.count < fewest_steps
        or not (blocks.are_tensors or model.profile.has("allocations"))
    ):
        return None
    counted = np.flatnonzero(steps.counted)
    numbers = np.append(counted, counted[-1] + 1)[
        np.linspace(0, len(counted), _PARTS + 1).round().astype(int)
    ]
    times = steps.cpu_edges[numbers].tolist()
    live = blocks.live_at(times)
    sizes = np.array(list(map(total_bytes, live)))
    grown_bytes, step_count = int(sizes[-1] - sizes[0]), int(numbers[-1] - numbers[0])
    rate = grown_bytes / step_count
    if (
        grown_bytes < _SMALLEST_GROWTH_BYTES
        or (np.diff(sizes) < _EVEN * rate * np.diff(numbers)).any()
    ):
        return None
    # A cache also grows while the shapes vary. Only a leak makes it ask for the same sizes again and again.
    if is_cached and not blocks.are_tensors and 2 * blocks.recurring_bytes(times) < grown_bytes:
        return None
    grown = difference(live[0], live[-1])
    holder = blocks.by_line(grown)[0]
    stacks = [
        each.stack
        for each in grown
        if holder.name in (line.name for line in blocks.by_line([each]))
    ]
    capacity = model.run.devices.get((model.number, blocks.device), Device()).memory_bytes
    steps_left = max(0, int((capacity - sizes[-1]) / rate)) if capacity else None
    step_ns = (times[-1] - times[0]) / step_count
    if (steps_left or 0) * step_ns > _LONGEST_TIME_LEFT_NS or any(
        _keeps_keys_and_values(blocks, each) for each in stacks
    ):
        return None
    return Growth(round(rate), holder, steps_left, blocks.latest_start(-LARGEST, times[-1], stacks))


def _keeps_keys_and_values(blocks: Blocks, stack: int) -> bool:
    """A decoder's cache is meant to grow with each token."""
    origin = blocks.process.origins.of(stack)
    places = filter(None, (origin.line, origin.library_line))
    return any(_KEYS_AND_VALUES.search(f"{each} {each.function}") for each in places)


def _is_cached(process: ProcessSummary) -> bool:
    return "memory_cache" in process.model.state.notes or process.framework not in (None, OPENACC)


def _number(notes: Mapping[str, str], name: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text := notes.get(name, "")) else None
