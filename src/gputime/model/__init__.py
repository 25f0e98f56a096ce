"""The facts about a run that several analyses need. Each is decided here, and only here."""
