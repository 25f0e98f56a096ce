"""Trains GPT-2, whose vocabulary of 50,257 is odd. With the argument `fixed`, it is padded to 50,304."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

vocabulary = 50_304 if "fixed" in sys.argv else 50_257
with torch.device("cuda"):
    config = GPT2Config(vocab_size=vocabulary, n_layer=6, activation_function="gelu")
    model = GPT2LMHeadModel(config).to(torch.bfloat16)
    tokens = torch.randint(50_257, (16, 1024))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

for _ in range(20):
    loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
