"""Trains BERT in fp32, which leaves the tensor cores unused. With the argument `fixed`, it allows TF32."""

import sys

import torch
from transformers import BertConfig, BertForSequenceClassification

if "fixed" in sys.argv:
    torch.set_float32_matmul_precision("high")
with torch.device("cuda"):
    model = BertForSequenceClassification(BertConfig(num_hidden_layers=6))
    tokens, labels = torch.randint(30_000, (32, 512)), torch.randint(2, (32,))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

for _ in range(20):
    loss = model(tokens, labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
