"""The substitutions in the name of an output."""

import os
import re
import socket

from gputime.errors import GputimeError

_SUBSTITUTION = re.compile(r"%(q\{(.*?)\}|.?)")


def expand_name(name: str, pid: int, rank: int | None = None) -> str:
    values = {"p": str(pid), "h": socket.gethostname(), "r": str(rank or 0), "%": "%"}

    def replacement(found: re.Match[str]) -> str:
        if found[2] is not None and found[2] not in os.environ:
            raise GputimeError(f"{name} uses the variable {found[2]}, which is not set.", "Set it.")
        if found[2] is None and found[1] not in values:
            raise GputimeError(
                f"{name} has the unknown substitution {found[0]}.",
                "There are %p, %h, %r, %q{VAR} and %%.",
            )
        return values[found[1]] if found[2] is None else os.environ[found[2]]

    return _SUBSTITUTION.sub(replacement, name)


def may_differ_by_rank(name: str) -> bool:
    """A variable counts if its name suggests so: %q{SLURM_JOB_ID} is the same for all."""
    return bool(
        re.search(r"%([phr]|q\{\w*(RANK|PROCID|LOCALID|NODE|HOST))", name.replace("%%", ""))
    )
