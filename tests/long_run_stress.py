"""Leaves --keep-last on for a model that launches at full speed, slows one layer midway, and kills it.

python -m tests.long_run_stress PYTHON_WITH_PYTORCH MINUTES
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.building import DOUBLE, build_double
from tests.running import GPUTIME, Recorder, clean_environment

KEPT_S, LOOKS = 10, 10
MODEL = """
    import os, sys, time, torch, double_cuda as cuda
    class Layer(torch.nn.Module):
        ns = 2000
        def __init__(self, name):
            super().__init__()
            self.kernels = [f"{name}_{each}" for each in range(90)]
        def forward(self):
            for name in self.kernels:
                cuda.launch(name, ns=self.ns)
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.attention, self.mlp, self.head = map(Layer, "abc")
        def forward(self):
            self.attention(), self.mlp(), self.head()
    model, slow_from = Model(), time.monotonic() + float(sys.argv[1])
    print(os.getpid(), flush=True)
    while True:
        model.mlp.ns = 2000 if time.monotonic() < slow_from else 60_000
        model(), cuda.launch("update"), cuda.synchronize()
"""


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


def cpu_s(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def largest_mb(path, seconds):
    sizes, deadline = [0], time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):  # files come and go
            sizes.append(sum(each.stat().st_size for each in path.rglob("*")))
        time.sleep(1)
    return max(sizes) / 1e6


def stress(record, python, seconds):
    command = [python, record.script(MODEL)[1], seconds / 2]
    launcher, path = record.start(command, "--keep-last", f"{KEPT_S}s")
    program, began = int(launcher.stdout.readline()), time.monotonic()
    top = subprocess.Popen(
        [*GPUTIME, "top", path], stdout=record.resources.enter_context(_drained())
    )
    print("minute  disk, MB  program, MiB  launcher, MiB  top, MiB  top, % of a core")
    for _ in range(LOOKS):
        top_s = cpu_s(top.pid)
        disk = largest_mb(path, seconds / LOOKS)
        print(
            f"{(time.monotonic() - began) / 60:6.1f}{disk:10.1f}{resident_mib(program):14}"
            f"{resident_mib(launcher.pid):15}{resident_mib(top.pid):10}"
            f"{100 * (cpu_s(top.pid) - top_s) * LOOKS / seconds:18.1f}",
            flush=True,
        )
    os.kill(program, signal.SIGKILL)
    launcher.communicate(), top.wait()
    run = record.open(path)
    kernels, kept_s = run.rows("SELECT count(*), (max(end_ns) - min(start_ns)) / 1e9 FROM kernels")[
        0
    ]
    steps, first_ns, past_s = run.rows(
        "SELECT sum(steps), min(start_ns), sum(total_ns) / 1e9 FROM past_steps"
    )[0]
    change = run.report["step_change"]
    print(
        f"The last {kept_s:.1f} s have {kernels:,} kernels. {steps:,} steps in {past_s:.0f} s are summed up."
    )
    print(
        f"The change is {(change['time_ns'] - first_ns) / 1e9:.1f} s in, of {seconds / 2:.0f}: {change}"
    )
    assert kept_s >= KEPT_S and "mlp" in change["layer"]


@contextmanager
def _drained():
    """Yields a terminal whose output is thrown away."""
    ours, theirs = os.openpty()
    with subprocess.Popen(
        ["cat"], stdin=ours, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ):
        yield theirs
        os.close(theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as resources:
        double = build_double()
        environment = clean_environment(LD_LIBRARY_PATH=double, PYTHONPATH=DOUBLE / "site-packages")
        recorder = Recorder(Path(scratch), environment, ("--cupti", double), resources)
        stress(recorder, sys.argv[1], 60 * float(sys.argv[2]))
