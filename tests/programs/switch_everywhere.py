"""Trains a little, while the operator hook is asked to switch at every call of a Python function.

The collector asks between any two instructions, but only now and then. The arguments are the
hook's file, and at which of every so many calls it is asked to go.
"""

import runpy
import sys

import torch

switch = runpy.run_path(sys.argv[1])["switch"]
is_on, switches = False, 0
PACE = int(sys.argv[2])


def ask(_, event, __):
    global is_on, switches
    # Mostly it is left on, so that operators reach the hook before it is asked to go.
    if event in ("call", "return") and (not is_on or next(turns) % PACE == 0):
        answer = switch(not is_on)
        assert answer in ("switched", "later"), answer
        is_on, switches = is_on ^ (answer == "switched"), switches + (answer == "switched")


def train(is_watched):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.GELU())
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    sys.setprofile(ask if is_watched else None)
    for _ in range(3):
        with torch.autocast("cpu"):
            loss = model(torch.randn(4, 8)).float().square().sum()
        loss.backward()
        optimizer.step()
        with torch.inference_mode():
            model(torch.ones(1, 8)).argmax().item()
    sys.setprofile(None)
    return loss.item()


turns = iter(range(10**9))
print(train(True) == train(False), switches > 100)
