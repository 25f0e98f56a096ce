"""What stack sampling costs the program, the launcher and the disk. These need no GPU."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median, stdev

from benchmarks.tools import GPUTIME, WORKLOADS, bytes_in, spread
from gputime.profile.metadata import RecordingOptions
from gputime.recording.liveness import own_invocation
from gputime.recording.sampler import Sampler

_WORKERS, _IDLE_S, _VARIED_S = 64, 10, 60


def costs(folder: Path, rounds: int) -> None:
    _slowing(folder, 100 * rounds)
    _idle_workers(folder, rounds)
    _disk_space(folder)


def _slowing(folder: Path, pairs: int) -> None:
    """Two processes differ by more than sampling costs. So one process is sampled in every other round."""
    command = [sys.executable, str(WORKLOADS / "python_code.py")]
    sampler = Sampler(folder, own_invocation(command, RecordingOptions(), None), time.time_ns())
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as program:

        def one_round(is_sampled: bool) -> float:
            sampler.follow([program.pid] * is_sampled)
            time.sleep(0.02)
            program.stdin.write(b"\n")
            return float(program.stdout.readline())

        added = []
        for pair in range(pairs):
            ns = {
                is_sampled: one_round(is_sampled) for is_sampled in (pair % 2 == 0, pair % 2 == 1)
            }
            added.append(100 * (ns[True] / ns[False] - 1))
        program.stdin.close()
    sampler.close()
    error = stdev(median(added[each::10]) for each in range(10)) / 10**0.5
    print(
        f"\nSampling adds {median(added):.2f}% to CPU-bound Python, with a standard error of {error:.2f}"
    )


def _idle_workers(folder: Path, rounds: int) -> None:
    print(f"\n{f'{_WORKERS} idle workers':<26}the launcher, in % of a core")
    for stacks in ("none", "python"):
        shares = []
        for _ in range(rounds):
            command = [*GPUTIME, "--force", "-o", folder / "idle.gputime", "--stacks", stacks]
            command += [sys.executable, WORKLOADS / "idle_workers.py", str(_WORKERS)]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with subprocess.Popen(command, **pipes) as launcher:
                launcher.stdout.readline()
                time.sleep(2)
                before_ns = _cpu_ns(launcher.pid)
                time.sleep(_IDLE_S)
                shares.append((_cpu_ns(launcher.pid) - before_ns) / _IDLE_S / 1e7)
                launcher.communicate()
        print(f"  {f'--stacks {stacks}':<24}{spread(shares)}", flush=True)


def _cpu_ns(pid: int) -> int:
    return sum(
        int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat")
    )


def _disk_space(folder: Path) -> None:
    """Scales a minute up to an hour. That counts each frame 60 times, so it is an upper bound."""
    profile = folder / "varied.gputime"
    program = [sys.executable, WORKLOADS / "python_code.py", str(_VARIED_S)]
    subprocess.run([*GPUTIME, "-o", profile, *program], capture_output=True, check=True)
    print(
        f"\nAn hour of busy Python takes at most {bytes_in(profile) * 3600 / _VARIED_S / 1e6:.1f} MB"
    )
