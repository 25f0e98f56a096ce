"""Lists the file formats that gputime imports.

To add a tool, make a folder whose formats.py defines `FORMATS`, and name the folder below.
"""

from importlib import import_module

from gputime.importers.shared.format import Format

# Where two formats would accept the same file, the earlier one gets it.
_TOOLS = (
    "jax",
    "pytorch",
    "nsys",
    "ncu",
    "nvprof",
    "cupti_samples",
)

FORMATS: tuple[Format, ...] = tuple(
    each for tool in _TOOLS for each in import_module(f"gputime.importers.{tool}.formats").FORMATS
)
