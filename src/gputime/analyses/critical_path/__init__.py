"""The chain of CPU time, launches and GPU work that decides how long a step takes."""
