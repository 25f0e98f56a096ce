"""Launching a program, and turning its raw logs into tables."""
