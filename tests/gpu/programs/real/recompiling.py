"""Runs batches of ever new lengths through a compiler. Usage: recompiling.py torch|triton [fixed]"""

import sys

import torch
import triton
import triton.language as tl
from torch import nn

FIXED = "fixed" in sys.argv


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(1024, 4096), nn.Linear(4096, 1024)

    def forward(self, x):
        return self.down(nn.functional.gelu(self.up(x)))


@triton.jit
def doubled(data, LENGTH: tl.constexpr):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(data + places, 2 * tl.load(data + places, places < LENGTH), places < LENGTH)


model = Head().cuda()
if sys.argv[1] == "torch":
    model = torch.compile(model, dynamic=FIXED)
for step in range(60):
    batch = torch.randn(4096 + 64 * (step // 10), 1024, device="cuda")
    with torch.no_grad():
        result = model(batch)  # torch
    if sys.argv[1] == "triton":
        doubled[(4096,)](result, 1 << 20 if FIXED else batch.numel() // 2)  # triton
    total = result.sum().item()
