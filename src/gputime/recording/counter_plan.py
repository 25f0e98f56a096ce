"""Settles, before the program starts, how its counters will be measured."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gputime.errors import LaunchError
from gputime.profile.metadata import Problem, RecordingOptions
from gputime.profile.scratch import scratch_folder
from gputime.profile.statuses import describe_status, is_abrupt
from gputime.recording.environment import setting_variables
from gputime.recording.program import Program


@dataclass(frozen=True)
class CounterPlan:
    variables: dict[str, str] = field(default_factory=dict)
    runs: int = 1
    problem: Problem | None = None
    notes: Sequence[Problem] = ()


def plan_counters(
    options: RecordingOptions, cupti: Path | None, environment: Mapping[str, str]
) -> CounterPlan:
    """Raises GputimeError for a name that is wrong. Whatever else fails costs only the counters."""
    if not (options.metrics or options.sample_gpu):
        return CounterPlan()
    from gputime.counters.answers import Plan, ask
    from gputime.counters.failures import explain
    from gputime.counters.resolving import check_spelling

    check_spelling(options.metrics)
    if not cupti:
        return CounterPlan()
    question = (
        "sampling"
        if options.sample_gpu
        else "reruns"
        if options.rerun
        else "one_pass"
        if options.one_pass
        else "plan"
    )
    plan = ask(Plan, environment, question, cupti, options.metrics)
    problem = explain(plan.error, "WSL_DISTRO_NAME" in environment) if plan.error else None
    settings = {
        "METRICS" if options.metrics else "SAMPLED": "\n".join(map(str, plan.metrics)),
        "METRICS_KERNEL": options.metrics_kernel,
        "METRICS_FIRST": options.metrics_first,
        "METRICS_LAST": options.metrics_last,
    }
    variables = setting_variables(settings)
    dropped = f"Without replay, these do not fit and were left out: {', '.join(plan.dropped)}."
    notes = [Problem("metrics_dropped", dropped, "")] if plan.dropped else []
    return CounterPlan(variables, plan.runs, problem, notes)


@contextmanager
def earlier_runs(
    plan: CounterPlan, command: Sequence[str], variables: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """Runs the program for every pass but the last, and gives the variables for that one."""
    runs = plan.runs
    if runs <= 1:
        yield {}
        return
    with scratch_folder() as folder:

        def for_run(number: int) -> dict[str, str]:
            return setting_variables({"RERUN_FOLDER": folder, "RUN": number, "RUNS": runs})

        for number in range(runs - 1):
            elsewhere = setting_variables({"PROFILE": folder})
            program = Program(command, {**variables, **for_run(number), **elsewhere})
            status = program.wait()
            program.restore_signals()
            if is_abrupt(status):
                raise LaunchError(
                    f"Run {number + 1} of {runs} {describe_status(status)}.",
                    "Without --rerun, what it measured until then is kept.",
                    128 - status if status < 0 else 1,
                )
        yield for_run(runs - 1)
