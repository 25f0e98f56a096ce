"""Each step has new buffers, so XLA updates its CUDA graph, which holds cuBLAS's kernels."""

import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, x, y):
    for layer in weights[:-1]:
        x = jnp.tanh(x @ layer)
    return jnp.mean((x @ weights[-1] - y) ** 2)


@jax.jit
def update(weights, x, y):
    value, slopes = jax.value_and_grad(loss)(weights, x, y)
    return [each - 0.01 * slope for each, slope in zip(weights, slopes, strict=True)], value


chance = np.random.default_rng(0)
shapes = [(512, 1024), (1024, 1024), (1024, 1)]
weights = [jnp.asarray(chance.normal(size=shape) * 0.03, jnp.float32) for shape in shapes]
x, y = (chance.normal(size=(1024, width)).astype("f") for width in (512, 1))
losses = []
for _ in range(100):
    weights, value = update(weights, x, y)
    losses.append(value)
print("the loss fell" if losses[-1] < losses[0] else losses)
