from gputime.analyses.findings.idle_gaps import IdleGaps
from gputime.analyses.host.causes import Cause
from gputime.analyses.host.data_loader import Loader
from gputime.analyses.host.hot_spots import HotSpot
from gputime.reports.wording.findings.advice import Advice, Wordings, how_many
from gputime.symbols.spelling import without_signature
from gputime.units import counted, format_time

_UNEVEN = 4  # if the longest gap is this many times the mean, the mean describes no gap
_OVERLAP = "Speed that work up, or overlap it with the GPU's."
_AGAINST_CHECKPOINTS = (
    "Save less often, or in the background with torch.distributed.checkpoint.async_save."
)
# What happened, and what to do.
_CAUSES = {
    Cause.DATA_LOADING: (
        "the CPU loaded data",
        "Load the next batches meanwhile, in a DataLoader with workers, or decode the data once and keep it.",
    ),
    Cause.GARBAGE_COLLECTION: (
        "Python collected garbage",
        "Call gc.freeze() once the long-lived objects exist, so that collections skip them, "
        "and collect less often, as with gc.set_threshold(100_000).",
    ),
    Cause.FILE_IO: (
        "the CPU wrote or read files",
        "Do that less often, or in the background.",
    ),
    Cause.GIL: (
        "another thread held the GIL",
        "Move that thread's work to another process, or into code that releases the GIL.",
    ),
    Cause.WAITING: (
        "the CPU waited",
        "Have the next input ready before the GPU needs it, or shorten the wait.",
    ),
    Cause.PYTHON: ("the CPU worked", _OVERLAP),
    Cause.NATIVE: ("the CPU worked", _OVERLAP),
}


def _idle_gaps(flaw: IdleGaps) -> Advice:
    before, after = (str(each) if each else None for each in (flaw.line_before, flaw.line_after))
    what, fix = _CAUSES[flaw.cause] if flaw.cause else ("the CPU did other work", _OVERLAP)
    where = _at(flaw.spot) + ("" if flaw.spot.line else _between_launches(flaw))
    if flaw.loader:
        what, where, fix = *_loader(flaw.loader, flaw.spot), _loader_fix(flaw.loader)
    elif flaw.spot.function == "torch.save":
        what, fix = "the CPU wrote a checkpoint", _AGAINST_CHECKPOINTS
    elif flaw.cause == Cause.GARBAGE_COLLECTION:
        where = f", set off at {flaw.spot.line}" if flaw.spot.line else ""
    elif flaw.may_be_a_loader:
        fix += " If it is a data loader, add workers."
    copies = f" Its copies add {format_time(flaw.copy_ns / flaw.gaps)} each time." * bool(
        flaw.copy_ns
    )
    return Advice(
        "idle_gaps",
        f"The GPU sat idle {_how_long(flaw)} while {what}{where}.{copies}",
        fix,
        {
            "gaps": flaw.gaps,
            "range": flaw.range,
            "line_before": before,
            "line_after": after,
            "longest_start_ns": flaw.longest.start_ns,
            "cause": flaw.cause and flaw.cause.value,
            "function": flaw.spot.function or (flaw.spot.line.function if flaw.spot.line else None),
            "workers": flaw.loader.workers if flaw.loader else None,
            "workers_needed": flaw.loader.workers_needed if flaw.loader else None,
        },
        place=str(flaw.spot.line or "") or after or before or flaw.range,
        cause=flaw.cause and flaw.cause.value,
    )


def _at(spot: HotSpot) -> str:
    line, function = spot.line, spot.function
    if line and function:
        return f" in {function[:50]}, called from {line}"
    if line:
        own = without_signature(line.function or "<module>").partition(".<locals>.<")[0]
        return f" at {line}" if own == "<module>" else f" in {own[:50]} at {line}"
    return f" in {function[:50]}" if function else ""


def _between_launches(flaw: IdleGaps) -> str:
    where = f" in range {flaw.range[:40]!r}" if flaw.range else ""
    if flaw.line_before and flaw.line_before == flaw.line_after:
        return f"{where}, between launches at {flaw.line_before}"
    lines = (("after", flaw.line_before), ("before", flaw.line_after))
    sides = [f"{side} {line}" for side, line in lines if line]
    return f"{where}, {' and '.join(sides)}" if sides else where


def _loader(loader: Loader, spot: HotSpot) -> tuple[str, str]:
    name = f"the DataLoader at {spot.line}" if spot.line else "the DataLoader"
    if loader.restarts_workers:
        return f"{name} started and ended its workers", ""
    work = f", mostly{_at(loader.work)}" if any(loader.work) else ""
    if not loader.workers:
        return f"{name} loaded data in the main process", work
    state = "busy" if loader.workers_needed else "often idle"
    verb = "was" if loader.workers == 1 else "were"
    workers = f"Its {counted(loader.workers, 'worker')} {verb} {state}"
    return f"it waited for {name}. {workers}", work if loader.workers_needed else ""


def _loader_fix(loader: Loader) -> str:
    if loader.workers_needed:
        return f"Set num_workers={loader.workers_needed}, by our estimate, if there are that many free cores."
    if loader.restarts_workers:
        return "Set persistent_workers=True."
    return "More workers will not help. Set persistent_workers=True, raise prefetch_factor, or send smaller batches."


def _how_long(flaw: IdleGaps) -> str:
    mean_ns = ((flaw.at_stake_ns or 0) - flaw.copy_ns) / flaw.gaps
    times = how_many(flaw, flaw.gaps, "time")
    if flaw.longest.ns > _UNEVEN * mean_ns:
        return f"{times}, for up to {format_time(flaw.longest.ns)},"
    if times == "once a step":
        return f"for {format_time(mean_ns * flaw.gaps / (flaw.steps or flaw.gaps))} a step"
    if flaw.gaps > 1 or flaw.steps == 1:
        return f"{times}, {format_time(mean_ns)} each,"
    return f"{'once ' if flaw.steps else ''}for {format_time(mean_ns)}"


WORDINGS: Wordings = {IdleGaps: _idle_gaps}
