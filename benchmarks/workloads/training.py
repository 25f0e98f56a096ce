"""A launch-bound training step of a 12-layer transformer.

Usage: training.py IN_PROCESS_PROFILER REQUESTS ANSWERS
"""

import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

STEPS = 8

layer = torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 12).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(4, 32, 128, device="cuda")


@contextmanager
def proton():
    import triton.profiler

    session = triton.profiler.start(sys.argv[3] + ".proton")
    yield
    triton.profiler.finalize(session)


def torch_profiler():
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def step():
    optimiser.zero_grad()
    model(batch).square().mean().backward()
    optimiser.step()


def main(profiler, requests, answers):
    profiled = {"none": nullcontext, "torch.profiler": torch_profiler, "proton": proton}[profiler]
    with Path(requests).open() as rounds, Path(answers).open("w", buffering=1) as results:
        for _ in rounds:
            with profiled():
                step()
                torch.cuda.synchronize()
                start = time.perf_counter_ns()
                for _ in range(STEPS):
                    step()
                torch.cuda.synchronize()
                elapsed = time.perf_counter_ns() - start
            print(elapsed / STEPS, STEPS, file=results)


main(*sys.argv[1:])
