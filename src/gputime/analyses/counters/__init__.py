"""Hardware counters, and samples of the GPU."""
