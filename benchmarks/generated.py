"""Large inputs with the shape of real ones."""

import json
from pathlib import Path

import numpy as np

from gputime.profile.columns import Texts
from gputime.profile.database import connect
from gputime.profile.metadata import FORMAT_VERSION, Manifest, ProcessState
from gputime.profile.writer import ProfileWriter

LAUNCHES_A_STEP, STEPS_A_BATCH = 1000, 100
KERNELS = [
    f"void ns::kernel_{number}<float, {'Functor, ' * 20}int>(float*)" for number in range(200)
]


def write_training_profile(folder: Path, launches: int) -> None:
    """Steps of a thousand launches from 200 lines, each step in a range and ending in a wait."""
    chance = np.random.default_rng(0)
    count = LAUNCHES_A_STEP * STEPS_A_BATCH
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        process = writer.add_process(ProcessState(pid=1, ended=True))
        lines = [{"stack": line, "file": "model.py", "line": line} for line in range(len(KERNELS))]
        writer.add_records(process, "frames", lines)
        writer.add_records(process, "devices", [{"device": 0, "multiprocessors": 132}])
        now = 0
        for first in range(0, launches, count):
            ids, ones = np.arange(first, first + count), np.ones(count, np.int64)
            starts = now + np.cumsum(chance.integers(20_000, 40_000, count))
            now = int(starts[-1]) + 30_000
            which, is_wait = ids % len(KERNELS), ids % LAUNCHES_A_STEP == LAUNCHES_A_STEP - 1
            call = {"start_ns": starts, "end_ns": starts + chance.integers(3000, 6000, count)}
            call |= {"correlation": ids, "thread": ones, "stack": which}
            names = Texts(is_wait.astype(int), ["cudaLaunchKernel", "cudaStreamSynchronize"])
            writer.add(process, "calls", call | {"name": names})
            kernel = {
                "start_ns": starts + 7000,
                "end_ns": starts + 7000 + 32 * chance.integers(30, 800, count),
            }
            kernel |= {
                "correlation": ids,
                "device": 0 * ones,
                "stream": ones,
                "name": Texts(which, KERNELS),
            }
            kernel |= {f"{part}_{axis}": ones for part in ("grid", "block") for axis in "xyz"}
            writer.add(process, "kernels", kernel | {"grid_x": 1000 + which})
            steps = {
                "start_ns": starts[::LAUNCHES_A_STEP],
                "end_ns": starts[is_wait] + 6000,
                "thread": ones[is_wait],
            }
            same = np.zeros(STEPS_A_BATCH, int)
            writer.add(
                process,
                "ranges",
                steps | {"name": Texts(same, ["step"]), "kind": Texts(same, ["push"])},
            )
        writer.finish(Manifest(FORMAT_VERSION, "benchmarks", "generated", None, source="generated"))


def write_short_processes(folder: Path, processes: int) -> None:
    """Each process allocates, launches ten kernels from one line inside a range, and waits."""
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        for number in range(processes):
            process = writer.add_process(ProcessState(pid=number + 1, ended=True))
            names = ["cudaMalloc", *["cudaLaunchKernel"] * 10, "cudaDeviceSynchronize"]
            starts = [number * 10**9 + place * 30_000 for place in range(len(names))]
            calls = [
                {
                    "name": name,
                    "start_ns": ns,
                    "end_ns": ns + 5000,
                    "correlation": id,
                    "stack": 1,
                    "thread": 1,
                }
                for id, (name, ns) in enumerate(zip(names, starts, strict=True))
            ]
            kernels = [
                {
                    "name": KERNELS[id],
                    "start_ns": ns + 7000,
                    "end_ns": ns + 30_000,
                    "correlation": id,
                    "device": 0,
                }
                for id, ns in enumerate(starts[1:-1], 1)
            ]
            block = {
                "name": "allocate",
                "memory": "device",
                "device": 0,
                "address": 1 << 40,
                "bytes": 4096,
            }
            for table, rows in {
                "calls": calls,
                "kernels": kernels,
                "memory_events": [block | {"start_ns": starts[0], "correlation": 0}],
                "ranges": [
                    {
                        "name": "task",
                        "kind": "push",
                        "start_ns": starts[0],
                        "end_ns": starts[-1],
                        "thread": 1,
                    }
                ],
                "frames": [{"stack": 1, "file": "task.py", "line": 7}],
                "devices": [{"device": 0, "multiprocessors": 132}],
            }.items():
                writer.add_records(process, table, rows)
        writer.finish(Manifest(FORMAT_VERSION, "benchmarks", "generated", None, source="generated"))


def write_torch_trace(path: Path, size: int) -> None:
    """Three operators, a call, a kernel and two flow events for each launch, as PyTorch has."""

    def event(category: str, name: str, offset: int, duration: float, **arguments: object) -> str:
        fields = {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 1,
            "tid": 1,
            "ts": f"T{offset}",
            "dur": duration,
        }
        return json.dumps(fields | {"args": {"External id": 12345, **arguments}}, indent=2)

    shape = {
        "device": 0,
        "stream": 7,
        "grid": [1000, 1, 1],
        "block": [128, 1, 1],
        "registers per thread": 32,
    }
    flow = '{"ph": "s", "id": "ID", "pid": 1, "tid": 1, "ts": "T3", "cat": "ac2g", "name": "ac2g"}'
    operators = [
        event("cpu_op", f"aten::op{depth}", depth, 20.5 - 2 * depth, **{"Ev Idx": 5})
        for depth in range(3)
    ]
    launch = ",\n".join(
        [
            *operators,
            event("cuda_runtime", "cudaLaunchKernel", 3, 5.125, correlation="ID"),
            event("kernel", "NAME", 9, 7.456, correlation="ID", **shape),
            flow,
            flow.replace('"s"', '"f"'),
        ]
    )
    template = (
        launch.replace("{", "{{")
        .replace("}", "}}")
        .replace('"ID"', "{id}")
        .replace("NAME", "{name}")
    )
    for offset in range(10):
        template = template.replace(f'"T{offset}"', f"{{tens}}{offset}.321")
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        number = 0
        while number % 1000 or file.tell() < size:
            number += 1
            tens = 171219549550558 + 3 * number
            file.write(
                ",\n" * (number > 1)
                + template.format(id=number, tens=tens, name=KERNELS[number % 200])
            )
        file.write("\n]}\n")


def write_job(
    folder: Path, ranks: int, steps: int, slow_rank: int | None = None, slow_part: str | None = None
) -> None:
    """Each step loads, runs two kernels, and waits for all ranks in a third. Every host's clock is its own."""
    chance = np.random.default_rng(0)
    names = ["load", "forward", "backward", "ncclDevKernel_AllReduce"]
    lengths = chance.normal([1e6, 2e6, 4e6, 0], [2e4, 4e4, 8e4, 0], (ranks, steps, 4)).astype(
        np.int64
    )
    if slow_part:
        lengths[slow_rank, :, names.index(slow_part)] += 1_000_000
    own = lengths.sum(axis=2)
    lengths[:, :, 3] = own.max(axis=0) - own + 500_000
    which, ones = np.tile(np.arange(4), steps), np.ones(4 * steps, np.int64)
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        for rank in range(ranks):
            process = writer.add_process(ProcessState(f"node{rank // 8}", 1, rank=rank, ended=True))
            ends = np.cumsum(lengths[rank].ravel()) + (rank // 8 * 7919 % 100) * 10**9
            spans = {"start_ns": ends - lengths[rank].ravel(), "end_ns": ends}
            for table, rows, place in (
                ("ranges", which == 0, "thread"),
                ("kernels", which > 0, "stream"),
            ):
                columns = {name: column[rows] for name, column in (spans | {place: ones}).items()}
                kind = {"kind": Texts(0 * which[rows], ["push"])} if table == "ranges" else {}
                writer.add(process, table, columns | kind | {"name": Texts(which[rows], names)})
        writer.finish(Manifest(FORMAT_VERSION, "benchmarks", "generated", None, source="generated"))
