"""Counts and times by name and by source line."""
