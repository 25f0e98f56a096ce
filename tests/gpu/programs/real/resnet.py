"""Trains torchvision's ResNet-18 from a DataLoader, and evaluates it after every tenth step."""

import sys

import torch
import torchvision
from own_clock import DEVICE, Clock
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode

BATCH, SIDE, STEPS = (128, 160, 36) if DEVICE == "cuda" else (2, 32, 12)


class Images(Dataset):
    def __init__(self):
        self.images = torch.randint(256, (BATCH, 3, SIDE, SIDE), dtype=torch.uint8)

    def __len__(self):
        return BATCH * STEPS

    def __getitem__(self, number):
        return self.images[number % BATCH], number % 10


def train_step(images, labels):
    scores = model(images.to(DEVICE, non_blocking=True) / 255)
    loss = torch.nn.functional.cross_entropy(scores, labels.to(DEVICE))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def evaluate(images):
    model.eval()
    right = sum((model(images.to(DEVICE) / 255).argmax(1) == 0).sum().item() for _ in range(4))
    model.train()
    return right


torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = torchvision.models.resnet18(num_classes=10).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = DataLoader(Images(), BATCH, num_workers=3, pin_memory=DEVICE == "cuda")
clock = Clock()
if sys.argv[1:] == ["flops"]:
    batch = next(iter(loader))
    with FlopCounterMode(display=False) as counter:
        train_step(*batch)
    clock.print(counter.get_total_flops())
    sys.exit()
for step, (images, labels) in enumerate(loader, 1):
    loss = train_step(images, labels)
    clock.end_step()
    if step % 10 == 0:
        evaluate(images)
        clock.restart()
clock.print(round(loss, 4))
