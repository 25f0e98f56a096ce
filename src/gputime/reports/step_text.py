"""What a step costs, in sentences and a bar, and one line for the whole run."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.origins.flops import StepFlops
from gputime.analyses.steps.cost import OutsideSteps, SetApart, StepCost
from gputime.analyses.steps.slow_steps import SlowSteps
from gputime.analyses.time.accounting import Account, idle_time
from gputime.frameworks import xla
from gputime.reports.bars import bar, busy_share, legend
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_measure, format_rough_time, format_time, listed

_STAGES = {"start_up": "start-up", "warm_up": "warm-up", "steps": "steps", "shutdown": "shutdown"}


def step_headline(step: StepCost, accounts: Sequence[Account], width: int) -> list[Text]:
    which = counted(step.steps, "steady step")
    if step.range:
        which += f" of {(xla.function_run_in(step.range) or step.range)[:30]!r}"
    if step.chosen:
        which = _numbered(*step.chosen)
    if step.steps > 1:
        which += f", median {format_time(step.median_ns)}, {format_time(step.min_ns)} to {format_time(step.max_ns)}"
    text = f"{format_time(step.mean_ns)} ({which}). {_gpu_name(step, accounts)} is busy {busy_share(step.parts):.0%}"
    text += (
        " of it." if sum(step.parts.values()) >= 0.9 * step.mean_ns else " of what was recorded."
    )
    return [Text(), *paragraph("Step: ", text, width)]


def step_lines(step: StepCost, accounts: Sequence[Account], width: int, brief: bool) -> list[Text]:
    parts = step.parts
    if step.phases:
        parts = step.phases | {"idle": idle_time(parts)}
    return [
        *step_headline(step, accounts, width),
        Text.assemble("  ", bar(parts, width - 2)),
        *legend(parts, width),
        *step_remarks(step, accounts, width, brief),
    ]


def step_remarks(
    step: StepCost, accounts: Sequence[Account], width: int, brief: bool
) -> list[Text]:
    remarks = [
        step.slow and _slow(step.slow),
        step.other_work and not step.chosen and _other_work(step.other_work),
        step.outside_steps and not step.chosen and _outside(step.outside_steps),
        step.flops and _flops(step.flops),
        step.watched and not step.chosen and _watched(step.watched),
        _other_processes(step, accounts),
    ]
    (account,) = (
        each for each in accounts if (each.process, each.device) == (step.process, step.device)
    )
    return [
        *paragraph(
            "  ", " ".join(each for each in remarks if each), width, limit=5 if brief else None
        ),
        *paragraph(
            "Recorded: " if step.is_in_windows else "Whole run: ",
            _whole_run(step, account) * step.has_whole_run,
            width,
            limit=2 if brief else None,
        ),
    ]


def _numbered(first: int, last: int) -> str:
    return f"step {first}" if first == last else f"steps {first} to {last}"


def _gpu_name(step: StepCost, accounts: Sequence[Account]) -> str:
    busy = [each for each in accounts if each.device is not None]
    if len({each.process for each in busy}) > 1:
        return f"Process {step.process}'s GPU"
    return f"GPU {step.device}" if len(busy) > 1 else "The GPU"


def _slow(slow: SlowSteps) -> str:
    text = f"Step {slow.slowest} took {format_time(slow.slowest_ns)}"
    if slow.count > 1:
        numbers = list(map(str, slow.numbers))
        which = f"Steps {listed(numbers)}" if slow.count <= 4 else counted(slow.count, "step")
        text = f"{which} were slow. {text}"
    extra = format_time(slow.extra_ns)
    match slow.cause:
        case "gpu":
            return f"{text}: the GPU worked {extra} longer{f', mostly in {bare_name(slow.name)}' if slow.name else ''}."
        case "cuda_call":
            return f"{text}: {slow.name} took {extra} longer."
        case "cpu":
            sides = [
                f"{side} {line}"
                for side, line in (("after", slow.line_before), ("before", slow.line_after))
                if line
            ]
            where = (
                f" near {slow.line_after}"
                if sides and slow.line_before == slow.line_after
                else f" {' and '.join(sides)}"
            )
            return f"{text}: the GPU waited {extra} for CPU code{where.rstrip()}."
    return f"{text}."


def _other_work(steps: SetApart) -> str:
    work = f"other work ({elide(steps.name, 50)})" if steps.name else "other work"
    if steps.count == 1:
        return f"Step {steps.first} is left out: it also ran {work}, and took {format_time(steps.mean_ns)}."
    return f"{steps.count:,} steps are left out: they also ran {work}, and took {format_time(steps.mean_ns)} each."


def _outside(work: OutsideSteps) -> str:
    return (
        f"At least {int(100 * work.share)}% of the kernel time lies before or after the steps, and --whole-run "
        f"includes it. The costliest kernel outside the steady steps is {elide(bare_name(work.name), 50)}."
    )


def _watched(steps: SetApart) -> str:
    is_one_run = steps.last - steps.first + 1 == steps.count
    which = _numbered(steps.first, steps.last) if is_one_run else counted(steps.count, "step")
    return f"The timing leaves out {which}, which --operators watched."


def _flops(flops: StepFlops) -> str:
    least = "at least " * flops.is_lower_bound
    text = (
        f"A step does {least}{format_measure(flops.flops, 'flop/second').removesuffix('/s')}, "
        f"or {format_measure(flops.flops_per_s, 'flop/second')}"
    )
    return (
        f"{text}."
        if flops.utilisation is None
        else f"{text}: {least}{flops.utilisation:.1%} model FLOP utilisation."
    )


def _other_processes(step: StepCost, accounts: Sequence[Account]) -> str:
    others = [
        each for each in accounts if (each.process, each.device) != (step.process, step.device)
    ]
    if not (states := [each.steady_state for each in others if each.steady_state]):
        return ""
    means, shares = (
        [each.mean_step_ns for each in states],
        [busy_share(each.parts) for each in states],
    )
    times = " to ".join(dict.fromkeys(map(format_time, (min(means), max(means)))))
    busy = " to ".join(dict.fromkeys(f"{each:.0%}" for each in (min(shares), max(shares))))
    return f"Elsewhere, on {counted(len(states), 'GPU')}, a step takes {times} and is {busy} busy."


def _whole_run(step: StepCost, account: Account) -> str:
    stages = []
    for stage, ns in step.whole_run.items():
        if ns:
            stages.append(f"{_STAGES[stage]} {format_time(ns)}")
            if stage == "warm_up" and step.warm_up:
                stages[-1] += f" ({_numbered(0, step.warm_up.last)})"
    text = ", ".join(stages)
    text = f"{format_time(sum(step.whole_run.values()))}. {text[:1].upper()}{text[1:]}."
    if account.compiling_idle_ns > account.wall_ns / 20:
        text += f" XLA compiled for {format_time(account.compiling_idle_ns)}."
    if account.profiler_ns:
        text += f" Profiling added about {format_rough_time(account.profiler_ns)}."
    return text
