"""Trains a small Llama with eager attention. With the argument `fixed`, attention is one fused kernel."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=32_000,
    hidden_size=2048,
    intermediate_size=5632,
    num_hidden_layers=6,
    num_attention_heads=16,
    attn_implementation="sdpa" if "fixed" in sys.argv else "eager",
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).to(torch.bfloat16)
    tokens = torch.randint(config.vocab_size, (4, 2048))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

for _ in range(20):
    loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
