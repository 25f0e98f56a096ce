"""Reads from torchrun's command line how its hosts find each other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

_PROGRAMS = ("torchrun", "torchrun.exe", "torch.distributed.run", "torch.distributed.launch")
_SWITCHES = ("standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank")


@dataclass(frozen=True)
class Nodes:
    count: int  # the fewest with which the job starts
    rank: int | None  # None if the rendezvous numbers the nodes
    meeting_place: str


def torchrun_options(command: Sequence[str], environment: Mapping[str, str]) -> Nodes | None:
    """Returns None if the command does not start torchrun, or starts it for one host only."""
    starts = (place for place, word in enumerate(command) if PurePath(word).name in _PROGRAMS)
    if (start := next(starts, None)) is None:
        return None
    defaults = {name[4:].lower(): text for name, text in environment.items() if name[:4] == "PET_"}
    options = defaults | _options(command[start + 1 :])
    count = re.fullmatch(r"([0-9]{1,9})(:[0-9]+)?", options.get("nnodes", "1"))
    if not count or "standalone" in options:
        return None
    is_static = options.get("rdzv_backend", "static") == "static"
    rank = options.get("node_rank", "0")
    # The first node often calls itself localhost, so only the port is the same on every host.
    port = options.get("rdzv_endpoint", "").partition(":")[2] or options.get("master_port", "29500")
    return Nodes(
        int(count[1]),
        int(rank) if is_static and re.fullmatch(r"[0-9]{1,9}", rank) else None,
        options.get("rdzv_id") or f"port{port}",
    )


def _options(words: Sequence[str]) -> dict[str, str]:
    """Returns the options before the script's name. torchrun takes - and _ alike in their names."""
    options, rest = {}, iter(words)
    for word in rest:
        if not word.startswith("-"):
            break
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("-", "_")
        options[name] = value if equals or name in _SWITCHES else next(rest, "")
    return options
