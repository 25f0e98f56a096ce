"""Keeps each batch's scores until PyTorch runs out of memory. With the argument `fixed`, it keeps only the answers."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

# The limit spares other users of the GPU.
torch.cuda.set_per_process_memory_fraction(6e9 / torch.cuda.get_device_properties(0).total_memory)
with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=50_304, n_layer=6)).to(torch.bfloat16).eval()
    tokens = torch.randint(50_304, (4, 1024))

predictions = []
for _ in range(40):
    with torch.no_grad():
        scores = model(tokens, use_cache=False).logits
    predictions.append(scores.argmax(-1).cpu() if "fixed" in sys.argv else scores)
    torch.cuda.synchronize()
print(len(predictions))
