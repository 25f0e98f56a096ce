import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values, size: tl.constexpr):
    places = values + tl.arange(0, size)
    tl.store(places, tl.load(places) + 1)


values = torch.zeros(128, device="cuda")
for _ in range(7):
    add_one[(1,)](values, 128)
print(int(values[0]))
