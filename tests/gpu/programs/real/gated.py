"""Trains a small GPT. The argument plants a regression: `layer`, `cpu` or `memory`."""

import sys
import time

import torch
from torch import nn

REGRESSION = sys.argv[1]
WIDTH, VOCABULARY = 1024, 8192


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm, self.project = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, hidden), nn.GELU(), nn.Linear(hidden, WIDTH))

    def forward(self, x):
        heads = self.project(self.norm(x)).unflatten(-1, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return x + self.mlp(mixed.transpose(1, 2).flatten(2))


def check_batch():
    time.sleep(0.0025)  # cpu


torch.set_default_device("cuda")
widths = [9472 if (REGRESSION, number) == ("layer", 2) else 4096 for number in range(6)]
model = nn.Sequential(
    nn.Embedding(VOCABULARY, WIDTH), *map(Block, widths), nn.Linear(WIDTH, VOCABULARY)
).bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
tokens = torch.randint(VOCABULARY, (16, 1024))
if REGRESSION == "memory":
    cache = torch.zeros(1 << 28)  # memory
for _ in range(30):
    if REGRESSION == "cpu":
        check_batch()
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    value = loss.item()
print(value)
