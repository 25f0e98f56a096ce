"""What gputime knows about other people's software: one module for each framework or library.

Nothing here reads a profile. The model asks `known.py`, which goes through all the modules.
"""
