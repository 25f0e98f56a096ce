"""The Python library. Only the names in `gputime.__all__` are public, and only from there."""

from gputime.api.benchmark import Benchmark, KernelTime, bench
from gputime.api.magic import load_ipython_extension
from gputime.api.profile import Profile, diff, open
from gputime.api.recording import record
from gputime.api.table import Table
from gputime.errors import GputimeError
from gputime.reports.diff import Diff
from gputime.reports.report import Report

__all__ = [
    "Benchmark", "Diff", "GputimeError", "KernelTime", "Profile", "Report", "Table",
    "bench", "diff", "load_ipython_extension", "open", "record",
]  # fmt: skip
