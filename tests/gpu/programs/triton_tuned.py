import torch
import triton
import triton.language as tl

CHOICES = [triton.Config({}, num_warps=warps) for warps in (1, 4)]


@triton.autotune(CHOICES, key=[])
@triton.jit
def fill(values, size: tl.constexpr):
    tl.store(values + tl.arange(0, size), 7.0)


values = torch.zeros(128, device="cuda")
for _ in range(7):
    fill[(1,)](values, 128)
print(int(values[0]))
