"""The page with its data inside."""

import gzip
from base64 import b64encode
from typing import Any

from gputime.profile.metadata import encode_json
from gputime.profile.profile import Profile
from gputime.reports.diff import diff
from gputime.reports.diff_text import diff_headlines
from gputime.reports.names import short_names
from gputime.reports.schema import DIFF, to_json
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.memory import memory_blocks
from gputime.viewer.page import page
from gputime.viewer.path import path_between
from gputime.viewer.side_by_side import ranks_in_step
from gputime.viewer.timeline import Timeline

MOST_EVENTS = 600_000
_MOST_MEMORY_LANES = 16


def standalone_page(profile: Profile) -> tuple[str, int]:
    """Returns an HTML page that contains the profile, and the page's resolution in ns.

    Short events are merged at that resolution. It is 0 if the page has every event.
    """
    timeline = Timeline(profile)
    summary, own = timeline.summary, content(profile)
    _, start_ns, end_ns = timeline.opening or (0, timeline.from_ns, timeline.to_ns)
    step = own["steps"] and own["steps"]["typical"]
    reach_ns = timeline.to_ns - timeline.from_ns
    lanes = [each for each in timeline.lanes if each["kind"] == "memory"][:_MOST_MEMORY_LANES]
    events = _events(timeline)
    data = events | {
        "content": own,
        "flames": flames(profile),
        "path": path_between(
            summary, start_ns - reach_ns, end_ns + reach_ns, (start_ns + end_ns) // 2
        ),
        "ranks": ranks_in_step(summary, step),
        "memory": [
            (
                lane["id"],
                memory_blocks(summary.processes[lane["process"]].model, lane["owner"], None),
            )
            for lane in lanes
        ],
    }
    return _page_with(data), events["frame"]["resolution"]


def diff_page(old: Profile, new: Profile) -> str:
    result = diff(old, new)
    names = [name for each in result.work for name in (*each.old_names, *each.new_names)]
    comparison = {
        "diff": to_json(result, DIFF),
        "headlines": diff_headlines(result),
        "short_names": list(
            short_names([*names, *(each.name for each in result.kernels)], 70).items()
        ),
        "flames": [
            flames(each, per_step=result.step is not None, with_idle=True) for each in (old, new)
        ],
    }
    return _page_with({"comparison": comparison})


def _events(timeline: Timeline) -> dict[str, Any]:
    """A thinned file still has the details of the events that are not merged, and the whole of a typical step."""
    if timeline.events <= MOST_EVENTS:
        return {"outline": timeline.outline(), "frame": timeline.whole()}
    close_up = None
    if timeline.opening:
        process, start_ns, end_ns = timeline.opening
        span = 2 * start_ns - end_ns, 2 * end_ns - start_ns
        frame = timeline.close_up(process, *span, MOST_EVENTS // 4)
        close_up = frame and {"span": span, "processes": (process, process), "frame": frame}
    parts = timeline.overview(MOST_EVENTS, MOST_EVENTS)
    return parts | {
        "close_up": close_up,
        "unmerged": timeline.unmerged(parts["frame"]["resolution"]),
    }


def _page_with(data: dict[str, Any]) -> str:
    return page(b64encode(gzip.compress(encode_json(data), 6, mtime=0)).decode())
