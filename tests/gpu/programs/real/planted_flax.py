"""Trains a Flax model whose layers cost 1, 9 and 3 units."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from own_clock import DEVICE, Clock

WIDTH = 2048 if DEVICE == "cuda" else 16


class Block(nn.Module):
    units: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(WIDTH)(nn.relu(nn.Dense(self.units * WIDTH)(x)))


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        for name, units in (("small", 1), ("large", 9), ("medium", 3)):
            x = Block(units, name=name)(x)
        return x


@jax.jit
def update(weights, state, x):
    loss, slopes = jax.value_and_grad(lambda own: jnp.mean(Net().apply(own, x) ** 2))(weights)
    changes, state = optimizer.update(slopes, state)
    return optax.apply_updates(weights, changes), state, loss


batch = jax.random.normal(jax.random.key(0), (4 * WIDTH, WIDTH))
weights = jax.jit(Net().init)(jax.random.key(1), batch)
optimizer = optax.sgd(0.001, momentum=0.9)
state = optimizer.init(weights)
clock = Clock()
for _ in range(24):
    weights, state, loss = update(weights, state, batch)
    value = float(loss)
    clock.end_step()
clock.print(round(value, 4))
