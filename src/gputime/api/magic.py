"""`%load_ext gputime`, and then `%%gputime [NAME]`."""

from typing import Any

from gputime.api.recording import record
from gputime.errors import GputimeError


def load_ipython_extension(shell: Any) -> None:
    def gputime(line: str, cell: str) -> None:
        """Records this cell and prints the report. `%%gputime NAME` keeps the profile as NAME."""
        name = line.strip()
        if name and not name.isidentifier():
            raise GputimeError(f"{name!r} is not a variable's name.", "Write `%%gputime profile`.")
        with record() as profile:
            shell.run_cell(cell)
        if name:
            shell.user_ns[name] = profile
        print(profile)

    shell.register_magic_function(gputime, "cell")
