"""The page with its data inside."""

import gzip
from base64 import b64encode

from gputime.profile.metadata import encode_json
from gputime.profile.profile import Profile
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.page import page
from gputime.viewer.timeline import Timeline

MOST_EVENTS = 600_000


def standalone_page(profile: Profile) -> tuple[str, int]:
    """Returns an HTML page that contains the profile, and the page's resolution in ns.

    Short events are merged at that resolution. It is 0 if the page has every event.
    """
    timeline = Timeline(profile)
    if timeline.events <= MOST_EVENTS:
        parts = {"outline": timeline.outline(), "frame": timeline.whole()}
    else:
        parts = timeline.overview(MOST_EVENTS, MOST_EVENTS)
    data = encode_json(parts | {"content": content(profile), "flames": flames(profile)})
    return page(b64encode(gzip.compress(data, 6, mtime=0)).decode()), parts["frame"]["resolution"]
