"""What the CPU was doing, from the samples of its stacks."""
