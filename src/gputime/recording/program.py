"""Runs a program in the way of this operating system."""

import sys

if sys.platform == "win32":
    from gputime.recording.windows_program import Program, end_as, signals_blocked
else:
    from gputime.recording.posix_program import Program, end_as, signals_blocked

__all__ = ["Program", "end_as", "signals_blocked"]
