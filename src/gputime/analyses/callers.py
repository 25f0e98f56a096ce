"""Tells the CUDA calls that the user wrote from those that libraries made for them."""

from collections import Counter, defaultdict
from dataclasses import replace

from gputime.analyses.source_lines import SourceMap
from gputime.analyses.summaries import CallSummary
from gputime.cuda.calls import is_driver_call
from gputime.profile.profile import Profile


def with_callers(
    calls: list[CallSummary], profile: Profile, sources: SourceMap
) -> list[CallSummary]:
    if profile.options.stacks != "native" or not profile.has("frames"):
        return calls
    by_library: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rows = profile.rows(
        "SELECT name, process, stack, count(*) FROM calls WHERE stack NOT NULL GROUP BY ALL"
    )
    for name, process, stack, count in rows:
        if library := sources.calling_library(process, stack, is_driver_call(name)):
            by_library[name][library] += count
    named = {name for name, *_ in rows}
    return [
        replace(each, by_library=dict(by_library[each.name].most_common()))
        if each.name in named
        else each
        for each in calls
    ]
