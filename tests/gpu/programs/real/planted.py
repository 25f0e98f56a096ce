"""Trains a model whose layers cost 1, 9 and 3 units: eagerly, as a graph, or compiled."""

import sys

import torch
from own_clock import DEVICE, Clock
from torch import nn

WAY = sys.argv[1]
WIDTH = 2048 if DEVICE == "cuda" else 16


class Block(nn.Module):
    def __init__(self, units):
        super().__init__()
        self.up = nn.Linear(WIDTH, units * WIDTH)
        self.down = nn.Linear(units * WIDTH, WIDTH)

    def forward(self, x):
        hidden = torch.relu(self.up(x))
        return self.down(hidden)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.small, self.large, self.medium = Block(1), Block(9), Block(3)

    def forward(self, x):
        x = self.small(x)
        x = self.large(x)
        return self.medium(x)


def train_step():
    loss = model(batch).float().square().mean()
    loss.backward()
    optimizer.step()
    return loss


torch.manual_seed(0)
model = Net().to(DEVICE, torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch = torch.randn(8 * WIDTH, WIDTH, device=DEVICE, dtype=torch.bfloat16)
if WAY.startswith("compiled"):
    # Tuning would make the number of kernels depend on timing.
    options = {"triton.autotune_pointwise": False, "shape_padding": False}
    options |= {"triton.cudagraphs": WAY == "compiled_graph", "dynamic_scale_rblock": False}
    model = torch.compile(model, options=options)
if WAY == "graph":
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        train_step()
    optimizer.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), torch.cuda.nvtx.range("captured"):
        loss = train_step()
    torch.cuda.profiler.start()

clock = Clock()
for _ in range(24):
    if WAY == "graph":
        graph.replay()
    else:
        optimizer.zero_grad()
        loss = train_step()
    value = loss.item()
    clock.end_step()
clock.print(round(value, 5))
