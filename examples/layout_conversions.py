"""Trains ResNet-50 on NCHW tensors. With the argument `fixed`, they are channels-last."""

import sys

import torch
import torchvision

layout = torch.channels_last if "fixed" in sys.argv else torch.contiguous_format
with torch.device("cuda"):
    model = torchvision.models.resnet50().to(memory_format=layout)
    images = torch.randn(256, 3, 224, 224).to(memory_format=layout)
    labels = torch.randint(1000, (256,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)

for _ in range(20):
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
