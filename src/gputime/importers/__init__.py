"""One module for each foreign format. All fill the same tables."""
