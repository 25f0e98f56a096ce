"""A second program for each finding about slow kernels, unlike its example. Usage: FINDING [fixed]"""

import sys
from itertools import pairwise

import torch
import torchvision
from torch import nn

FLAW, FIXED = sys.argv[1], "fixed" in sys.argv
torch.set_default_device("cuda")


class HandWrittenAttention(nn.Module):
    def __init__(self, width=512, heads=8):
        super().__init__()
        self.project, self.heads = nn.Linear(width, 3 * width), heads

    def forward(self, x):
        query, key, value = (
            self.project(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        if FIXED:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        else:
            mixed = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value  # scores
        return x + mixed.transpose(1, 2).flatten(2)


def perceptron(widths):
    pairs = pairwise(widths)
    return nn.Sequential(*(each for pair in pairs for each in (nn.Linear(*pair), nn.ReLU())))


fuses_optimizer = FIXED or FLAW != "optimizer"
if FLAW == "no_tensor_cores":
    torch.backends.cudnn.allow_tf32 = FIXED
    model, batch = torchvision.models.vgg11_bn().features, torch.randn(64, 3, 160, 160)
elif FLAW == "unaligned_matmul":
    width = 3008 if FIXED else 3001
    model, batch = (
        perceptron([2048, 4096, 4096, 4096, width]).half(),
        torch.randn(16384, 2048).half(),
    )
elif FLAW == "layout_conversions":
    layout = torch.channels_last if FIXED else torch.contiguous_format
    model = torchvision.models.vgg16().features.half().to(memory_format=layout)
    batch = torch.randn(128, 3, 224, 224).half().to(memory_format=layout)
elif FLAW == "unfused_attention":
    model = nn.Sequential(
        *(HandWrittenAttention() for _ in range(4)), perceptron([512, 8192, 8192, 512])
    )
    model, batch = model.bfloat16(), torch.randn(16, 1024, 512).bfloat16()
else:
    model, batch = perceptron([8192] * 8).bfloat16(), torch.randn(2048, 8192).bfloat16()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-6, fused=fuses_optimizer or None)

for _ in range(20):
    loss = model(batch).mean()  # model
    loss.backward()
    optimizer.step()  # optimizer
    optimizer.zero_grad()
print(loss.item())
