"""Traces with all that nvprof shows, and with values at the edges of its units.

No two times or totals are the same, since nvprof puts ties in no particular order.
"""

import random
from itertools import count

from gputime.cuda.nvprof_metrics import UNITS, nvprof_metrics
from gputime.symbols.demangle import demangle
from tests.profiles import call, copy, kernel, span

SYMBOLS = ["k", "plain_c", "_Z5saxpyifPKfPf", "_Z4gemmIfLi32ELb1EEvPKT_PS0_m", "_ZN2ns4fillEv"]
MEMORIES = ["pageable", "pinned", "device", "managed", "array", "static", None]
METRICS = [
    "ipc",
    "flop_count_sp",
    "gld_efficiency",
    "dram_read_throughput",
    "dram_utilization",
    "event:warps_launched",
]


class Trace:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.now, self.ids, self.seen = 1000, count(1), set()
        self.scale = self.chance.choice([3, 5, 6, 8, 9, 11])
        self.rows = [
            ("devices", {"device": 0, "name": "NVIDIA H100 80GB HBM3"}),
            (
                "devices",
                {"device": 1, "name": "Tesla T4", "label": self.chance.choice([None, "mine"])},
            ),
            ("threads", {"thread": 100, "name": self.chance.choice([None, "main"])}),
            ("streams", {"stream": 9, "name": self.chance.choice([None, "a stream of its own"])}),
        ]

    def near_an_edge(self, base, top):
        while True:
            edge = self.chance.choice([1, 10, 100, 1000]) * base ** self.chance.randint(0, top)
            value = self.chance.choice(
                [edge + self.chance.randint(-6, 6), self.chance.randint(1, edge)]
            )
            if value > 0:
                return value

    def duration(self):
        ns = self.near_an_edge(10, self.scale - 3)
        while ns in self.seen:
            ns += self.chance.randint(1, 50)
        self.seen.add(ns)
        return ns

    def size(self):
        return self.near_an_edge(1024, self.scale // 4)

    def times(self):
        start = self.now = self.now + self.duration()
        self.now += self.duration()
        return start, self.now

    def launch(self, name):
        """A call, and the place and times of its work."""
        id, device = next(self.ids), self.chance.randint(0, 1)
        self.rows.append(call(*self.times(), name, id, self.chance.choice([100, 100, 2**32 - 5])))
        return self.times(), {
            "correlation": id,
            "device": device,
            "context": device + 1,
            "stream": self.chance.choice([7, 9]),
        }

    def kernel(self):
        times, place = self.launch(self.chance.choice(["cudaLaunchKernel", "cuLaunchKernel"]))
        symbol = self.chance.choice(SYMBOLS)
        shape = {
            f"{part}_{axis}": self.chance.randint(1, 999)
            for part in ("grid", "block")
            for axis in "xyz"
        }
        shared = {
            f"{kind}_shared_bytes": self.near_an_edge(10, 2) for kind in ("static", "dynamic")
        }
        self.rows.append(
            kernel(
                *times, demangle(symbol), symbol=symbol, registers=32, **place, **shape, **shared
            )
        )
        return place["correlation"]

    def copy(self):
        times, place = self.launch("cudaMemcpyAsync")
        sides = {
            f"{side}_memory": self.chance.choice(MEMORIES) for side in ("source", "destination")
        }
        size = min(self.size(), (times[1] - times[0]) * 5000)
        self.rows.append(
            copy(*times, size, self.chance.choice(["HtoD", "DtoH", "DtoD"]), **place, **sides)
        )

    def memset(self):
        (start, end), place = self.launch("cudaMemset")
        size = min(self.size(), (end - start) * 5000)
        self.rows.append(
            (
                "memsets",
                {"start_ns": start, "end_ns": end, "bytes": size, "memory": "device", **place},
            )
        )

    def query(self):
        self.rows.append(
            call(
                *self.times(),
                self.chance.choice(["cudaFree", "cuInit", "cudaGetDevice"]),
                next(self.ids),
            )
        )

    def range(self):
        start = self.times()[0]
        for _ in range(self.chance.randint(0, 3)):
            self.chance.choice([self.kernel, self.copy, self.query])()
        kind, name = (
            self.chance.choice(["push", "push", "push", "mark"]),
            self.chance.choice(["step", "a, b", "Load"]),
        )
        end = start if kind == "mark" else self.times()[1]
        self.rows.append(
            span(start, end, name, kind=kind, domain=self.chance.choice([None, "lib"]))
        )

    def managed(self):
        (start, end), device = self.times(), self.chance.randint(0, 1)
        where = {"address": 0x7F00_0000_0000 + 4096 * next(self.ids), "device": device}
        fault = {"start_ns": start, "end_ns": end, **where}
        direction = self.chance.choice(["HtoD", "DtoH"])
        on_gpu = {"name": "GPU page fault", "faults": self.chance.randint(1, 500)}
        on_cpu = {"name": "CPU page fault", "end_ns": start, "device": None, "on_cpu": True}
        choices = [
            copy(start, end, self.size(), direction, stream=None, cause="page fault", **where),
            ("page_faults", fault | on_gpu),
            ("page_faults", fault | on_cpu | {"instruction": 0x400ABC}),
        ]
        self.rows.append(self.chance.choice(choices))

    def openacc(self):
        def event(name, start, end, **more):
            place = {"thread": 100, "file": "/src/a.c", "line": line, "construct": "parallel"}
            on_gpu = {"device": 0, "context": 1, "stream": 7}
            self.rows.append(
                (
                    "openacc",
                    {"name": name, "start_ns": start, "end_ns": end, **place, **on_gpu, **more},
                )
            )

        start, line = self.times()[0], self.chance.choice([12, 30])
        event("enqueue_upload", *self.times(), bytes=self.size(), subject="grid")
        event("enqueue_launch", *self.times(), subject=f"main_{line}_gpu")
        self.kernel()
        event("compute_construct", start, self.times()[1])


def traced(seed):
    trace = Trace(seed)
    extras = trace.chance.sample(
        [trace.copy, trace.memset, trace.range, trace.managed, trace.openacc],
        trace.chance.randint(0, 5),
    )
    trace.kernel()
    for _ in range(trace.chance.randint(0, 25)):
        trace.chance.choice([trace.kernel, trace.query, *extras])()
    return trace.rows


def measured(seed):
    """Of one kernel on each device, since nvprof lists kernels in no particular order."""
    trace = Trace(seed)
    names = trace.chance.sample(METRICS, trace.chance.randint(1, len(METRICS)))
    for id in [trace.kernel() for _ in range(trace.chance.randint(1, 4))]:
        for metric in (nvprof_metrics()[name] for name in names):
            value = {
                "real": trace.near_an_edge(10, 4) / 1000,
                "percent": trace.chance.random() * 100,
                "level": trace.chance.randint(0, 10),
                "throughput": trace.near_an_edge(1024, 1) * 2**20,
            }.get(metric.kind, trace.near_an_edge(10, 10))
            reading = {"value": value, "unit": UNITS.get(metric.kind), "position": metric.id}
            trace.rows.append(("metrics", {"name": metric.name, "correlation": id, **reading}))
    symbol = trace.chance.choice(SYMBOLS)
    same_kernel = {"kernels": {"symbol": symbol, "name": demangle(symbol)}}
    return [
        (table, row | same_kernel.get(table, {}))
        for table, row in trace.rows
        if table not in ("calls", "streams")
    ]
