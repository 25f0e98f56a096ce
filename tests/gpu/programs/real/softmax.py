"""Runs a softmax that is written in Triton."""

import torch
import triton
import triton.language as tl
from own_clock import Clock


@triton.jit
def softmax_rows(rows, width: tl.constexpr):
    places = rows + tl.program_id(0) * width + tl.arange(0, width)
    values = tl.load(places)
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(places, powers / tl.sum(powers, 0))


torch.manual_seed(0)
rows = torch.randn(1 << 16, 4096, device="cuda")
clock = Clock()
for _ in range(30):
    softmax_rows[(len(rows),)](rows, rows.shape[1])
    largest = rows.max().item()
    clock.end_step()
clock.print(largest)
