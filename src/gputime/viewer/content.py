"""All of the page but the timeline: the JSON report, and what the page adds to it."""

from collections import defaultdict
from typing import Any

import numpy as np
from rich.text import Text

from gputime.analyses.report import ReportOptions
from gputime.analyses.sweep.summary import Summary
from gputime.analyses.totals.reducers import UNTIMED
from gputime.profile.profile import Profile
from gputime.reports.advice_text import stake_text
from gputime.reports.change_text import change_lines
from gputime.reports.host_text import host_lines
from gputime.reports.last_seen_text import last_seen_lines
from gputime.reports.memory_text import memory_lines
from gputime.reports.names import short_names
from gputime.reports.prose import UNWRAPPED
from gputime.reports.ranks_text import hang_lines, rank_lines
from gputime.reports.report import Report, build_report
from gputime.reports.schema import REPORT, to_json
from gputime.reports.step_text import step_headline, step_remarks
from gputime.reports.verdict_text import verdict_lines
from gputime.units import format_measure
from gputime.viewer.origins import origin_sums
from gputime.viewer.places import longest_of_each
from gputime.viewer.source_text import source_text
from gputime.viewer.steps import scope_of, step_chart, summary_of, typical_step

_BINS_PER_DOUBLING = 64


def content(profile: Profile) -> dict[str, Any]:
    report, summary = build_report(profile, ReportOptions()), summary_of(profile)
    title, *verdict = _texts(verdict_lines(report, UNWRAPPED, brief=False))
    scope, origins = scope_of(summary), origin_sums(summary)
    return {
        "report": to_json(report, REPORT),
        "title": title.removeprefix("gputime: "),
        "verdict": verdict,
        "sentences": _sentences(report),
        "short_names": list(short_names([each.name for each in report.gpu], 90).items()),
        "longest": {table: list(places.items()) for table, places in longest_of_each(summary).items()},
        "finding_places": [each.example and (each.process, *each.example) for each in report.findings],
        "finding_stakes": [stake_text(each, report.step is not None) for each in report.findings],
        "histograms": _histograms(summary),
        "steps": scope
        and {"count": scope.steps.count, "typical": typical_step(scope.steps), "bars": step_chart(scope.steps)},
        "origins": origins,
        "source_text": source_text(profile, origins["lines"]),
        "counter_texts": [
            [(name, [format_measure(value, each.unit) for value in (each.mean, each.min, each.max)])
             for name, each in kernel.metrics.items()]
            for kernel in (report.counters.kernels if report.counters else ())
        ],
    }  # fmt: skip


def _sentences(report: Report) -> dict[str, list[str]]:
    """Returns what the terminal's report says above its findings."""
    step, in_windows = report.step, any(note.id == "window" for note in report.capture.notes)
    return {
        "ending": _texts(
            [
                *hang_lines(report.ranks, UNWRAPPED),
                *last_seen_lines(report.last_seen, UNWRAPPED, True),
            ]
        ),
        "step": _texts(step_headline(step, report.accounting, UNWRAPPED) if step else []),
        "rest": _texts(
            [
                *change_lines(report.step_change, UNWRAPPED),
                *rank_lines(report.ranks, UNWRAPPED),
                *(step_remarks(step, report.accounting, UNWRAPPED, brief=False) if step else ()),
                *host_lines(report.host, UNWRAPPED, brief=True),
                *memory_lines(
                    report.memory,
                    report.tensor_memory,
                    report.unified_memory,
                    UNWRAPPED,
                    in_windows,
                ),
            ]
        ),
    }


def _texts(lines: list[Text]) -> list[str]:
    return [text for line in lines if (text := str(line).strip())]


def _histograms(summary: Summary) -> list[tuple[str, list[tuple[int, int]]]]:
    """Returns, for each name, the counts of durations that agree to about 1%."""
    if not summary.durations:
        return []
    labels = {
        id: label for each in summary.processes.values() for id, label in each.work.labels.items()
    }
    work = summary.durations.work
    work = work.where((work["ns"] >= 0) & (work["ns"] != UNTIMED))
    bins = np.round(_BINS_PER_DOUBLING * np.log2(np.maximum(1, work["ns"]))).astype(np.int64)
    counts = defaultdict(list)
    for bin_, id, count in work.by(bin=bins, label=work["label"]).rows("bin", "label", "count"):
        counts[labels[id].name].append((round(2 ** (bin_ / _BINS_PER_DOUBLING)), count))
    return [(name, sorted(own)) for name, own in counts.items()]
