"""Judges whether a capture is complete. reports/wording/ has the sentences for each result."""
