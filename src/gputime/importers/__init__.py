"""Reads other tools' files into our tables. Each tool has a folder, which registry.py names."""
