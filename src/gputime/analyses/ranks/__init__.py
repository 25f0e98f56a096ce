"""Compares the ranks of a job by durations alone, so the clocks of their hosts need not agree."""
