"""Three training steps between cudaProfilerStart and Stop. With `count`, torch.profiler records
the same steps and prints its kernel counts."""

import json
import sys
from collections import Counter

import torch

torch.manual_seed(0)
model = torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True).cuda()
optimiser = torch.optim.Adam(model.parameters())
batch = torch.randn(8, 32, 128, device="cuda")


def steps(count):
    for _ in range(count):
        with torch.cuda.nvtx.range("step"):
            optimiser.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimiser.step()
    torch.cuda.synchronize()


steps(2)
if "count" in sys.argv:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        steps(3)
    profiler.export_chrome_trace("trace.json")
    with open("trace.json") as file:  # noqa: PTH123
        events = json.load(file)["traceEvents"]
    print(json.dumps(Counter(each["name"] for each in events if each.get("cat") == "kernel")))
else:
    with torch.cuda.profiler.profile():
        steps(3)
