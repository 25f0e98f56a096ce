"""Sentences on what is odd about another tool's file."""

from gputime.analyses.capture import oddities
from gputime.analyses.capture.observation import Observation
from gputime.profile.metadata import Problem
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_time


def in_words(observation: Observation) -> Problem | None:
    match observation:
        case oddities.EarlierWork(ns):
            return Problem(
                "earlier_work",
                f"For {format_time(ns)} at the start, launches waited for work from before the trace, "
                "which it does not show. That time is left out.",
                "Synchronise before the profiler starts.",
            )
        case oddities.OverlongRecord(name, ns, spanned):
            return Problem(
                "overlong_record",
                f"One record of {bare_name(name)[:40]} lasts {format_time(ns)} and spans {spanned:,} later kernels "
                "on its stream, so its end is probably wrong. The totals include it.",
                "",
            )
        case oddities.WorkWithoutId(pieces):
            return Problem(
                "untied_kernels",
                f"The file ties {counted(pieces, 'kernel')} to no launch, so those have no range or line.",
                "",
            )
    return None
