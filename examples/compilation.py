"""Every batch has a new length, so JAX compiles the step again for each. The fix pads them alike."""

import sys

import jax
import numpy as np

LONGEST = 4096


@jax.jit
def step(batch):
    return jax.numpy.tanh(batch).sum()


fixed = len(sys.argv) > 1
for length in range(LONGEST - 45, LONGEST):
    batch = np.ones(length, np.float32)
    if fixed:
        batch = np.pad(batch, (0, LONGEST - length))
    total = step(batch)
print(total)
