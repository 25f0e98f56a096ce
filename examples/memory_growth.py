"""Evaluates GPT-2, and keeps all the scores on the GPU. With the argument `fixed`, it keeps only the answers."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=50_304, n_layer=6)).to(torch.bfloat16).eval()
    tokens = torch.randint(50_304, (2, 1024))

predictions = []
for _ in range(30):
    with torch.no_grad():
        scores = model(tokens, use_cache=False).logits
    predictions.append(scores.argmax(-1).cpu() if "fixed" in sys.argv else scores)
    torch.cuda.synchronize()
print(len(predictions))
