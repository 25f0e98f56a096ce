"""What the importers have in common: reading text, JSON and SQLite, and storing rows."""
