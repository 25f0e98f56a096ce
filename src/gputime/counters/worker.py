"""Answers one question about counters, in a process of its own since CUPTI may crash.

Usage: python -m gputime.counters.worker QUESTION CUPTI [WORD]...
"""

import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from gputime.counters import resolving
from gputime.counters.answers import Catalogue, CounterAnswer, Plan
from gputime.counters.catalogue import entries
from gputime.counters.chip import Chip, Cupti, CuptiFailure
from gputime.errors import GputimeError
from gputime.system.probe_script import answer_and_exit


def plan(cupti: Cupti, *names: str) -> Plan:
    chip = Chip(cupti, cupti.first_gpus_chip())
    metrics = resolving.resolve(chip, names)
    if not metrics:
        raise CuptiFailure(f"{chip.name} has none of these counters")
    return Plan(metrics=tuple(resolving.with_duration(chip, metrics)))


def reruns(cupti: Cupti, *names: str) -> Plan:
    metrics = plan(cupti, *names).metrics
    return Plan(
        metrics=metrics,
        runs=resolving.runs_for(Chip(cupti, cupti.first_gpus_chip()), metrics, names),
    )


def one_pass(cupti: Cupti, *names: str) -> Plan:
    metrics = plan(cupti, *names).metrics
    fitting = resolving.in_one_pass(Chip(cupti, cupti.first_gpus_chip()), metrics)
    return Plan(
        metrics=tuple(fitting), dropped=tuple(each.name for each in metrics if each not in fitting)
    )


def sampling(cupti: Cupti) -> Plan:
    chip = Chip(cupti, cupti.first_gpus_chip(), sampling=True)
    return Plan(metrics=tuple(resolving.sampled_metrics(chip)))


def catalogue(cupti: Cupti, name: str = "") -> Catalogue:
    if name and name.upper() not in cupti.chips():
        raise GputimeError(
            f"This CUPTI knows no chip {name!r}.", f"It knows {', '.join(cupti.chips())}."
        )
    chip = Chip(cupti, name.upper() or cupti.first_gpus_chip())
    return Catalogue(chip=chip.name, entries=tuple(entries(chip)))


_QUESTIONS: dict[str, Callable[..., CounterAnswer]] = {
    "plan": plan,
    "one_pass": one_pass,
    "reruns": reruns,
    "sampling": sampling,
    "catalogue": catalogue,
}


def _answer(question: str, path: str, *words: str) -> object:
    try:
        answer = _QUESTIONS[question](Cupti(Path(path)), *words)
    except CuptiFailure as failure:
        answer = CounterAnswer(error=str(failure))
    except GputimeError as mistake:
        answer = CounterAnswer(mistake=(mistake.cause, mistake.fix))
    return msgspec.to_builtins(answer)


if __name__ == "__main__":
    answer_and_exit(lambda: _answer(*sys.argv[1:]))
