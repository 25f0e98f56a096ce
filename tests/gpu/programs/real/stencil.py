"""Relaxes a grid with CuPy, and reads the change after each sweep."""

import cupy
from own_clock import Clock

grid = cupy.zeros((8192, 8192), "float32")
grid[0] = 1
clock = Clock()
for _ in range(40):
    inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    change = float(abs(inner - grid[1:-1, 1:-1]).max())
    grid[1:-1, 1:-1] = inner
    clock.end_step()
clock.print(change)
