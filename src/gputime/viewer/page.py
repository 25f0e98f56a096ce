"""The page as one file. The same one is served, without its data."""

import gzip
import json
import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from gputime.profile.profile import Profile
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.timeline import Timeline

MOST_EVENTS = 600_000

_STATIC = Path(__file__).parent / "static"
_OVERVIEW_BINS = 2048


def standalone_page(profile: Profile) -> tuple[str, int]:
    """With the time in which short events are merged, or 0 if every event is there."""
    timeline = Timeline(profile)
    outline = timeline.outline()
    if timeline.events <= MOST_EVENTS:
        frame = timeline.whole()
    else:
        frame = timeline.frame(timeline.from_ns, timeline.to_ns, _bins_for(outline, MOST_EVENTS))
    parts = {
        "outline": outline,
        "frame": frame,
        "content": content(profile),
        "flames": flames(profile),
    }
    data = msgspec.json.encode(parts)
    return page(b64encode(gzip.compress(data, 6, mtime=0)).decode()), frame["resolution"]


def overview(timeline: Timeline) -> dict[str, Any]:
    outline = timeline.outline()
    bins = min(_OVERVIEW_BINS, _bins_for(outline, MOST_EVENTS // 10))
    return {"outline": outline, "frame": timeline.frame(timeline.from_ns, timeline.to_ns, bins)}


def page(data: str = "") -> str:
    """Users' text arrives only as data, and the policy lets no other script run."""
    modules = {}
    for path in sorted(_STATIC.glob("*.js")):
        source = re.sub(r'from "\./', 'from "gputime/', path.read_text("utf-8"))
        modules[f"gputime/{path.name}"] = (
            f"data:text/javascript;base64,{b64encode(source.encode()).decode()}"
        )
    scripts = {"imports": json.dumps({"imports": modules}), "start": 'import "gputime/main.js";'}
    hashes = (
        f"'sha256-{b64encode(sha256(each.encode()).digest()).decode()}'"
        for each in scripts.values()
    )
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src data: {' '.join(hashes)}"
    return Template((_STATIC / "page.html").read_text("utf-8")).substitute(
        scripts,
        policy=policy if data else f"{policy}; connect-src 'self'",
        style=(_STATIC / "page.css").read_text("utf-8"),
        data=data,
    )


def _bins_for(outline: dict[str, Any], pieces: int) -> int:
    return max(16, pieces // max(1, sum(int(lane["rows"]) for lane in outline["lanes"])))
