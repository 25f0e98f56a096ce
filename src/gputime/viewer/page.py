"""The page, with its style and its modules inside."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template

_STATIC = Path(__file__).parent / "static"


def page(data: str = "") -> str:
    """Returns the viewer's HTML, with its scripts, its styles and `data` embedded.

    Text from the profile arrives only as data, and the Content Security Policy lets no other script
    run.
    """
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
