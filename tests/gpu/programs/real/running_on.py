"""A training loop or a graph-replaying server that does a round of steps for each line of its input."""

import sys

import torch
from own_clock import Clock
from torchvision.models import resnet18

torch.manual_seed(0)
model, batch = resnet18().cuda(), torch.randn(64, 3, 224, 224, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0)  # so that every round has the same result


def train():
    optimizer.zero_grad()
    loss = model(batch).square().mean()  # step
    loss.backward()
    optimizer.step()
    return loss.item()


def serve():
    graph.replay()  # replay
    return answer.square().mean().item()


if sys.argv[1] == "serve":
    with torch.no_grad():
        model.eval()(batch)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            answer = model(batch)
for line in sys.stdin:
    clock = Clock()
    for _ in range(int(line)):
        result = serve() if sys.argv[1] == "serve" else train()
        clock.end_step()
    clock.print(f"{result:.4g}")
    sys.stdout.flush()
