"""Commands that set a variable, in the user's shell."""

import re
import shlex
from pathlib import Path

from gputime.system.places import Machine
from gputime.system.platform_names import IS_WINDOWS, LIBRARY_PATH


def users_shell(machine: Machine) -> str:
    name = Path(machine.environment.get("SHELL", "pwsh" if IS_WINDOWS else "")).name
    return "csh" if name.endswith("csh") else "powershell" if name == "pwsh" else "sh"


def assignment(shell: str, name: str, value: str) -> str:
    if shell == "powershell":
        # It takes curly apostrophes for quotes too.
        doubled = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value)
        return f"$env:{name} = '{doubled}'"
    if shell == "csh":
        return f"setenv {name} " + shlex.quote(value).replace("!", "\\!") + ";"
    return f"export {name}={shlex.quote(value)};"


def how_to_search_first(folder: Path) -> str:
    """The sentence that makes the system's loader look in this folder."""
    name = LIBRARY_PATH
    if IS_WINDOWS:
        return f"In PowerShell, run `{assignment('powershell', name, f'{folder};')} + $env:{name}`."
    return f"Run `export {name}={shlex.quote(str(folder))}${{{name}:+:${name}}}`."
