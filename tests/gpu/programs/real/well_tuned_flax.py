"""Trains a Flax transformer in bf16, with cuDNN's attention and no wait between steps."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from own_clock import DEVICE

WIDTH, LENGTH, ATTENTION = (2048, 1024, "cudnn") if DEVICE == "cuda" else (32, 16, "xla")
Dense = partial(nn.Dense, dtype=jnp.bfloat16)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        normal = nn.RMSNorm(dtype=jnp.bfloat16)(x)
        heads = [Dense(WIDTH)(normal).reshape(*x.shape[:2], 16, -1) for _ in range(3)]
        x += jax.nn.dot_product_attention(*heads, implementation=ATTENTION).reshape(x.shape)
        return x + Dense(WIDTH)(nn.gelu(Dense(4 * WIDTH)(x)))


@partial(jax.jit, donate_argnums=(0, 1))
def update(weights, state, x):
    loss, slopes = jax.value_and_grad(lambda own: jnp.mean(model.apply(own, x) ** 2))(weights)
    changes, state = optimizer.update(slopes, state, weights)
    return optax.apply_updates(weights, changes), state, loss


model, optimizer = nn.Sequential([Block() for _ in range(3)]), optax.adamw(1e-5)
batch = jax.random.normal(jax.random.key(0), (16, LENGTH, WIDTH), jnp.bfloat16)
weights = jax.jit(model.init)(jax.random.key(1), batch)
state = jax.jit(optimizer.init)(weights)
for _ in range(30):
    weights, state, loss = update(weights, state, batch)
print(float(loss))
