"""Compares two profiles, from any two sources."""
