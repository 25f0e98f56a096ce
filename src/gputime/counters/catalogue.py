"""Every name that --metrics takes."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path

from gputime.counters.answers import Catalogue, Entry, ask
from gputime.counters.chip import Chip
from gputime.counters.definitions import NO_UNIT, OURS, forms_of, legacy_metrics, metric_sets
from gputime.counters.resolving import on_chip
from gputime.cuda.nvprof_metrics import nvprof_metrics
from gputime.errors import GputimeError
from gputime.system.choice import choose_cupti
from gputime.system.places import Machine
from gputime.units import listed


def entries(chip: Chip | None) -> Iterator[Entry]:
    """With no chip, only those that we define."""
    for name, members in metric_sets().items():
        yield Entry(
            name, "set", None, "All of nvprof's" if name.endswith("all") else ", ".join(members)
        )
    for name in (*OURS, *sorted(legacy_metrics().keys() | nvprof_metrics().keys())):
        forms = forms_of(name)
        metric = on_chip(chip, forms) if chip else next(iter(forms), None)
        meaning = (
            metric.formula
            if metric
            else f"not on {chip.name}"
            if chip and forms
            else "no equivalent"
        )
        known = nvprof_metrics().get(name)
        title = f"{known.title}: " if known and known.title else ""
        unit = metric.unit if metric and metric.unit != NO_UNIT else None
        yield Entry(name, "gputime" if name in OURS else "nvprof", unit, title + meaning)
    for base, ending in sorted(chip.usual_endings.items()) if chip else ():
        if chip and (properties := chip.properties(base + ending)):
            yield Entry(base + ending, "counter", properties.unit or None, properties.description)


def find_entries(word: str, chip: str | None, cupti: Path | None) -> tuple[list[Entry], str | None]:
    """Also a remark, where the chip's own counters could not be listed."""
    found, error = _on_this_machine(chip, cupti)
    if error and chip:
        raise GputimeError(
            f"Cannot list the counters of {chip}: {error}.",
            "With no GPU this needs a CUPTI from 12.6.80 to 13.1; name one with --cupti PATH.",
        )
    every = found or list(entries(None))
    matching = [each for each in every if word.lower() in f"{each.name} {each.description}".lower()]
    hint = (
        error and f"A chip's own counters are not listed ({error}). Add --chip NAME, such as GH100."
    )
    if not matching:
        close = difflib.get_close_matches(word, [each.name for each in every], n=3)
        raise GputimeError(
            f"No metric has {word!r} in it.",
            f"Close: {listed(close)}." if close else hint or "Try a shorter word.",
        )
    return matching, hint


def _on_this_machine(chip: str | None, cupti: Path | None) -> tuple[list[Entry], str | None]:
    choice = choose_cupti(Machine(os.environ), None, cupti, judge_all=bool(chip))
    usable = [each.candidate.path for each in choice.verdicts if not each.objection]
    error = "no usable CUPTI was found" if chip else "there is no usable GPU"
    for path in usable if chip or choice.path else ():
        answer = ask(Catalogue, os.environ, "catalogue", path, [chip] if chip else [])
        if not answer.error:
            return list(answer.entries), None
        error = answer.error
    return [], error
