"""Keeps one tensor of each step, and prints PyTorch's own peak."""

import torch

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(4)))
optimizer = torch.optim.Adam(model.parameters())
batch, kept = torch.randn(2048, 4096, device="cuda"), []
for _ in range(20):
    output = model(batch)
    kept.append(output.detach().sigmoid())  # leak
    output.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
print(torch.cuda.max_memory_allocated())
