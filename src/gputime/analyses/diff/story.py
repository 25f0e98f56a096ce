"""Compares what a step of two runs costs, and says where the difference comes from."""

from dataclasses import dataclass

from gputime.analyses.diff.memory import MemoryChange, memory_change
from gputime.analyses.diff.parts import PartChange, layer_changes, part_changes
from gputime.analyses.diff.run import Run
from gputime.analyses.diff.step import StepChange, are_other_units, step_change
from gputime.analyses.diff.work import WorkChange, work_changes
from gputime.analyses.origins.breakdown import Grouper
from gputime.analyses.time.accounting import idle_time

IDLE = "GPU idle"
# A row is noise unless it changed by this share of the whole, and by that share of itself.
_OF_THE_WHOLE, _OF_ITSELF = 0.005, 0.03


@dataclass(frozen=True)
class Story:
    """The parts and the work are for one step if `step` is not None, and else for the whole run."""

    step: StepChange | None
    has_other_steps: bool  # both have steps, but one side's is many of the other's
    memory: MemoryChange | None
    by: str
    parts: list[PartChange]
    work: list[WorkChange]


def tell_story(old: Run, new: Run, by: str | None) -> Story:
    has_other_steps = are_other_units(old, new)
    step = None if has_other_steps else step_change(old, new)
    sides = [
        Grouper(each.in_steps, each.step.steps)
        if step and each.step
        else Grouper(each.in_all, None)
        for each in (old, new)
    ]
    whole_ns = step.old.mean_ns if step else sum(each.elapsed_ns for each in old.in_all)
    by = by or next(
        (each for each in ("layer", "line") if all(side.by(each).rows for side in sides)), "kind"
    )
    if step and by == "operator" and old.scope and new.scope:  # which are known for only some steps
        rows = [each.breakdown(by, False, by_shape=False).rows for each in (old.scope, new.scope)]
        parts = list(part_changes(*rows))
    else:
        parts = list(
            layer_changes(*sides)
            if by == "layer"
            else part_changes(*(each.by(by).rows for each in sides))
        )
    if step and old.analysis.step and new.analysis.step:
        idle = (idle_time(each.parts) for each in (old.analysis.step, new.analysis.step))
        old_ns, new_ns = idle
        # With a busy GPU, any noise between the steps is in this row.
        parts += [PartChange(IDLE, old_ns, new_ns, new_ns - old_ns)] * (
            abs(new_ns - old_ns) > step.margin_ns
        )

    def stands_out(row: PartChange | WorkChange) -> bool:
        return abs(row.change_ns) > max(
            _OF_THE_WHOLE * whole_ns, _OF_ITSELF * max(row.old_ns, row.new_ns)
        )

    return Story(
        step,
        has_other_steps,
        memory_change(old.analysis, new.analysis),
        by,
        sorted(filter(stands_out, parts), key=lambda each: (-abs(each.change_ns), each.name or "")),
        sorted(
            filter(stands_out, work_changes(*sides)),
            key=lambda each: (-abs(each.change_ns), each.old_names, each.new_names),
        ),
    )
