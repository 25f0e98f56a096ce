"""One module for each format that a profile can be written in."""
