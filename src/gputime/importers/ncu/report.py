"""Reads a .ncu-rep file. Its format is closed, so this uses NVIDIA's package `ncu-report`.

That is native code, and a damaged file must not be able to crash gputime. So it runs in a process of its own.
"""

import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from gputime.errors import GputimeError
from gputime.importers.ncu.launches import Launch, store
from gputime.importers.shared.sink import Sink
from gputime.profile.renaming import nonce
from gputime.units import shell_line


def import_ncu_report(path: Path, sink: Sink) -> None:
    by_hand = f"run `ncu --import {shell_line([str(path)])} --csv --page raw`, and open its output."
    if not find_spec("ncu_report"):
        raise GputimeError(
            f"{path} is an Nsight Compute report, which only NVIDIA's own package reads.",
            f"Install it with `pip install ncu-report`. Or {by_hand}",
        )
    converted = sink.scratch / f"{nonce()}.jsonl"
    command = [sys.executable, "-P", "-m", __name__, str(path), str(converted)]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        reason = (
            result.stderr.strip().splitlines() or [f"it ended with status {result.returncode}"]
        )[-1]
        raise GputimeError(
            f"ncu-report could not read {path}: {reason[:300].rstrip('.')}.",
            f"Update that package, or {by_hand}",
        )
    with converted.open("rb") as lines:
        store((msgspec.json.decode(line, type=Launch) for line in lines), sink)


def _launch(action: Any) -> Launch:
    launch = Launch(action.name(action.NameBase_DEMANGLED))
    for name in action.metric_names():
        if isinstance(value := action[name].value(), int | float):
            launch.add_metric(name, value, action[name].unit() or "")
        elif name == "device__attribute_display_name":
            launch.gpu_name = value
    launch.device = launch.first_of(["device__attribute_device_index"])
    major, minor = (
        launch.first_of([f"device__attribute_compute_capability_{each}"])
        for each in ("major", "minor")
    )
    launch.capability = f"{major}.{minor}"
    launch.columns = {
        each: launch.first_of([f"launch__{each}_id"]) for each in ("context", "stream")
    }
    for part in ("grid", "block"):
        launch.add_shape(
            part, filter(None, (launch.first_of([f"launch__{part}_dim_{axis}"]) for axis in "xyz"))
        )
    return launch


if __name__ == "__main__":
    with Path(sys.argv[2]).open("wb") as output:
        for measured in import_module("ncu_report").load_report(sys.argv[1]):
            output.writelines(msgspec.json.encode(_launch(each)) + b"\n" for each in measured)
        if not output.tell():
            sys.exit("it is damaged, or no kernel was measured.")
