"""Writes folded stacks, the text that flame graph tools read: `frame;frame;kernel nanoseconds`."""

import re
from collections import Counter
from typing import BinaryIO

from gputime.analyses.origins.totals import origin_totals
from gputime.analyses.sweep.summary import summarise
from gputime.frameworks.framework import Phase
from gputime.profile.profile import Profile
from gputime.reports.names import short_names
from gputime.reports.terminal import printable

_NAME_WIDTH = 120


def write_folded(profile: Profile, file: BinaryIO) -> None:
    """Each stack has the process, the phase, the user's lines, the layers, the operator and the work."""
    summary = summarise(profile)
    labels = (label for each in summary.processes.values() for label in each.work.labels.values())
    names = short_names(sorted({each.name for each in labels}), _NAME_WIDTH)
    ns: Counter[str] = Counter()
    for number, process in summary.processes.items():
        for total in origin_totals(process.model, process.work):
            origin = total.origin
            lines = summary.model.sources.path(number, total.stack) or filter(None, [origin.line])
            frames = [
                profile.processes[number].label if len(profile.processes) > 1 else None,
                None if origin.phase == Phase.OTHER else origin.phase.value,
                *(f"{each.function} ({each})" if each.function else str(each) for each in lines),
                *map(str, origin.layer),
                origin.operator,
                names[total.label.name],
            ]
            ns[";".join(_as_frame(each) for each in frames if each)] += total.elapsed_ns
    file.writelines(f"{stack} {own}\n".encode() for stack, own in sorted(ns.items()) if own > 0)


def _as_frame(name: str) -> str:
    """The format has no escapes, and takes a line that starts with `#` for a comment."""
    return re.sub(r"^#", "_", printable(name).replace(";", ","))
