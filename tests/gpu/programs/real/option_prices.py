"""Prices options by Monte Carlo with CuPy. Usage: fusing|keeping [fixed]"""

import sys

import cupy


def payoffs(noise, spot):
    return cupy.maximum(spot * cupy.exp(0.03 + 0.2 * noise) - 100, 0) * 0.95  # prices


if "fixed" in sys.argv:
    payoffs = cupy.fuse(payoffs)
cupy.get_default_memory_pool().set_limit(4 * 10**9)
noise, kept = cupy.random.standard_normal((1 << 13, 1 << 13), "float32"), []
weights = cupy.ones((1 << 13, 256), "float32")
for spot in range(80, 120):
    paid = payoffs(noise, cupy.float32(spot))
    price = float((paid @ weights)[0, 0])
    if "keeping" in sys.argv:
        kept.append(paid)
print(price)
