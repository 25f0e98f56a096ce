"""Trains GPT-2, whose GELU is written as eight operations. With the argument `fixed`, it is compiled."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=8192, n_layer=6)).to(torch.bfloat16)
    tokens = torch.randint(8192, (32, 1024))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
if "fixed" in sys.argv:
    model = torch.compile(model)

for _ in range(20):
    loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
