"""The page with its data inside."""

import gzip
from base64 import b64encode

import msgspec

from gputime.profile.profile import Profile
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.page import page
from gputime.viewer.timeline import Timeline

MOST_EVENTS = 600_000


def standalone_page(profile: Profile) -> tuple[str, int]:
    """With the time in which short events are merged, or 0 if every event is there."""
    timeline = Timeline(profile)
    if timeline.events <= MOST_EVENTS:
        parts = {"outline": timeline.outline(), "frame": timeline.whole()}
    else:
        parts = timeline.overview(MOST_EVENTS, MOST_EVENTS)
    data = msgspec.json.encode(parts | {"content": content(profile), "flames": flames(profile)})
    return page(b64encode(gzip.compress(data, 6, mtime=0)).decode()), parts["frame"]["resolution"]
