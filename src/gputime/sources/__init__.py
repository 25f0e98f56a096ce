"""Opening whatever a user names as a profile."""
