"""Nsight Compute's reports, and its text and CSV output."""
