"""All of the page but the timeline: the JSON report, and what the page adds to it."""

from typing import Any

from gputime.analyses.report import ReportOptions
from gputime.profile.profile import Profile
from gputime.reports.advice_text import stake_text
from gputime.reports.names import short_names
from gputime.reports.ranks_text import rank_lines
from gputime.reports.report import build_report
from gputime.reports.schema import REPORT, to_json
from gputime.reports.verdict_text import verdict_lines
from gputime.viewer.places import longest_of_each

_STEPS_PER_DOUBLING = 64
_UNWRAPPED = 10_000


def content(profile: Profile) -> dict[str, Any]:
    report = build_report(profile, ReportOptions())
    title, *verdict = (str(line).strip() for line in verdict_lines(report, _UNWRAPPED, brief=False))
    return {
        "report": to_json(report, REPORT),
        "title": title.removeprefix("gputime: "),
        "verdict": verdict,
        "about_ranks": "".join(map(str, rank_lines(report.ranks, _UNWRAPPED))),
        "short_names": list(short_names([each.name for each in report.gpu], 90).items()),
        "longest": {
            table: list(places.items()) for table, places in longest_of_each(profile).items()
        },
        "finding_places": [
            each.example and (each.process, *each.example) for each in report.findings
        ],
        "finding_stakes": [stake_text(each, report.step is not None) for each in report.findings],
        "histograms": _histograms(profile),
    }


def _histograms(profile: Profile) -> list[tuple[Any, ...]]:
    """Returns, for each name, the counts of durations that agree to about 1%."""
    return profile.rows(
        f"""
        SELECT name, list((ns, count) ORDER BY ns) FROM (
            SELECT name, min(end_ns - start_ns) AS ns, count(*) AS count FROM gpu_work WHERE end_ns >= start_ns
            GROUP BY name, floor({_STEPS_PER_DOUBLING} * log2(1 + end_ns - start_ns)))
        GROUP BY name
        """
    )
