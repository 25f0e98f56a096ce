"""Where a CUDA program's time went, whether that answer is complete, and what to fix."""

from importlib import import_module

__version__ = "0.1.0"
__all__ = [
    "Benchmark", "Diff", "GputimeError", "KernelTime", "Profile", "Report", "Table",
    "bench", "diff", "open", "record",
]  # fmt: skip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gputime.api import (
        Benchmark,
        Diff,
        GputimeError,
        KernelTime,
        Profile,
        Report,
        Table,
        bench,
        diff,
        open,
        record,
    )
else:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that `gputime ./app` starts its program at once."""
        if name not in (*__all__, "load_ipython_extension"):
            raise AttributeError(f"module 'gputime' has no attribute {name!r}")
        return getattr(import_module("gputime.api"), name)

    def __dir__() -> list[str]:
        return __all__
