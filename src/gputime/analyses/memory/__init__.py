"""What was allocated, and what managed memory cost."""
