"""Turns the names that a user gave into what one chip can measure."""

import difflib
import re
from collections.abc import Iterable, Sequence

from gputime.counters import definitions
from gputime.counters.chip import Chip
from gputime.counters.definitions import DURATION, NO_UNIT, Metric, forms_of, metric_sets
from gputime.cuda.nvprof_metrics import nvprof_metrics
from gputime.errors import GputimeError
from gputime.units import listed

_SEARCH = "Search with `gputime metrics WORD`."


def check_spelling(names: Iterable[str]) -> None:
    """As far as that can be told with no chip."""
    known = [*metric_sets(), *definitions.OURS, *definitions.legacy_metrics()]
    for name in names:
        if name in known or re.fullmatch(r"[A-Za-z][\w.]*__[\w.]+", name, re.ASCII):
            continue
        if name in nvprof_metrics():
            raise GputimeError(
                f"nvprof's {name} has no equivalent among today's counters.", _SEARCH
            )
        raise _unknown(name, known)


def resolve(chip: Chip, names: Sequence[str]) -> list[Metric]:
    metrics: dict[str, Metric] = {}
    for name in names:
        if members := metric_sets().get(name):
            found = [each for member in members if (each := on_chip(chip, forms_of(member)))]
        elif metric := on_chip(chip, forms_of(name)):
            found = [metric]
        elif forms_of(name):
            raise GputimeError(f"{chip.name} lacks the counters behind {name}.", _SEARCH)
        else:
            found = [_counter(chip, name)]
        metrics |= {each.name: each for each in found}
    return list(metrics.values())


def with_duration(chip: Chip, metrics: list[Metric]) -> list[Metric]:
    """It weights the rates of a range's kernels, and times those that are replayed."""
    duration = on_chip(chip, forms_of(DURATION))
    if not duration or duration in metrics:
        return metrics
    is_free = passes_for(chip, [*metrics, duration]) == passes_for(chip, metrics)
    return [*metrics, duration] if is_free or any(map(_needs_replay, metrics)) else metrics


def sampled_metrics(chip: Chip) -> list[Metric]:
    found = (on_chip(chip, forms_of(name, definitions.SAMPLED)) for name in definitions.SAMPLED)
    return in_one_pass(chip, filter(None, found))


def in_one_pass(chip: Chip, metrics: Iterable[Metric]) -> list[Metric]:
    """As many as fit, the earlier first."""
    fitting: list[Metric] = []
    for metric in metrics:
        if not _needs_replay(metric) and passes_for(chip, [*fitting, metric]) == 1:
            fitting.append(metric)
    return fitting


def runs_for(chip: Chip, metrics: Sequence[Metric], asked_for: Sequence[str]) -> int:
    if names := [name for name in asked_for if any(map(_needs_replay, resolve(chip, [name])))]:
        raise GputimeError(
            f"Only a replay of the kernel can measure {listed(names)}.",
            "Leave that out, or do not ask for the program to be rerun.",
        )
    return passes_for(chip, metrics)


def _needs_replay(metric: Metric) -> bool:
    """These patch the kernel's code, and outside a kernel replay CUPTI 13.0 gives 0 for them."""
    return any("_sass_" in each for each in metric.counters)


def passes_for(chip: Chip, metrics: Iterable[Metric]) -> int:
    return chip.passes(_counters(metrics))


def _counters(metrics: Iterable[Metric]) -> list[str]:
    return list(dict.fromkeys(each for metric in metrics for each in metric.counters))


def on_chip(chip: Chip, forms: Iterable[Metric]) -> Metric | None:
    for metric in forms:
        if metric.name == definitions.TENSOR_OPERATIONS:
            formula = definitions.tensor_formula(chip.properties)
            return Metric(metric.name, metric.unit, formula) if formula else None
        spelt = {each: _spelling(chip, each) for each in metric.counters}
        if all(spelt.values()):
            terms = (term.rpartition("*") for term in metric.formula.split())
            formula = " ".join(
                f"{weight}{star}{spelt.get(word, word)}" for weight, star, word in terms
            )
            return Metric(metric.name, metric.unit, formula)
    return None


def _spelling(chip: Chip, counter: str) -> str | None:
    spellings = (counter, *(re.sub(*each, counter) for each in definitions.RESPELLINGS))
    return next(filter(chip.properties, spellings), None)


def _counter(chip: Chip, name: str) -> Metric:
    full = name + chip.usual_endings.get(name, "")
    base = max(
        (each for each in chip.usual_endings if full.startswith(each + ".")), key=len, default=None
    )
    if not base:
        raise _unknown(name.partition(".")[0], list(chip.usual_endings), chip)
    choices = [base + ending for ending in chip.endings(base)]
    if full not in choices or not (properties := chip.properties(full)):
        raise _unknown(name, choices, chip)
    return Metric(full, properties.unit.replace(" ", "_") or NO_UNIT, full)


def _unknown(name: str, known: list[str], chip: Chip | None = None) -> GputimeError:
    close = difflib.get_close_matches(name, known, n=3)
    guess = f"Did you mean {listed(close).replace(' and ', ' or ')}? " if close else ""
    return GputimeError(
        f"There is no metric {name!r}{f' on {chip.name}' if chip else ''}.", guess + _SEARCH
    )
