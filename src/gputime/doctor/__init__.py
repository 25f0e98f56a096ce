"""Explains why profiling does or does not work on this machine."""
