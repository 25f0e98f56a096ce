"""Random runs of a made-up program, with every kind of event and of flaw."""

from itertools import count

from tests.profiles import MAIN_THREAD, call, copy, kernel, span

US = 1000
_BACKWARD_THREAD = MAIN_THREAD + 1
_ERRORS = "cudaErrorMemoryAllocation", "cudaErrorInvalidValue"


class _Program:
    """A CPU that queues work, and GPUs that run it in order."""

    def __init__(self, chance):
        self.chance = chance
        self.now = 1000 * US
        self.free_at = {0: 0, 1: 0}
        self.ids = count(1)
        self.rows = [
            ("threads", {"thread": _BACKWARD_THREAD, "runs_backward": True}),
            *(("devices", {"device": each, "multiprocessors": 100}) for each in self.free_at),
            *(("frames", {"stack": each, "file": "/app/a.py", "line": each}) for each in range(9)),
        ]

    def call(self, name, ns, **more):
        id, start = next(self.ids), self.now
        self.now += ns + self.chance.randint(1, US)
        self.rows.append(
            call(start, start + ns, name, id, **{"stack": self.chance.randrange(9)} | more)
        )
        return id

    def run(self, make, ns, device=0):
        start = max(self.now, self.free_at[device])
        self.free_at[device] = start + ns
        self.rows.append(make(start, start + ns))

    def launch(self, ns=None, blocks=1000, device=0, name=None, **more):
        id, name = self.call("cudaLaunchKernel", 4 * US, **more), name or self.chance.choice("abc")
        shape = {f"{part}_{axis}": 1 for part in ("grid", "block") for axis in "xyz"} | {
            "grid_x": blocks
        }
        self.run(
            lambda *at: kernel(*at, name, id, device=device, **shape),
            ns or self.chance.randint(1, 3) * US,
            device,
        )

    def wait(self):
        self.call("cudaDeviceSynchronize", max(US, max(self.free_at.values()) - self.now))

    def upload(self, size, ns):
        id = self.call("cudaMemcpy", 2 * US)
        self.run(lambda *at: copy(*at, size, correlation=id, source_memory="pageable"), ns)

    def tiny_kernels(self):
        for _ in range(60):
            self.now += 30 * US
            self.launch()

    def waits(self):
        for _ in range(15):
            self.launch(20 * US)
            self.wait()
            self.now += 100 * US

    def small_copies(self):
        for _ in range(30):
            self.upload(64, 40 * US)

    def large_copies(self):
        for _ in range(3):
            self.upload(1 << 20, 900 * US)
            self.launch(900 * US)

    def allocations(self):
        for _ in range(6):
            self.wait()
            self.call("cudaFree", 200 * US)
            self.launch()

    def pause(self):
        self.wait()
        self.now += self.chance.randint(600, 4000) * US
        self.launch()

    def narrow_kernel(self):
        self.launch(2000 * US, blocks=4, device=self.chance.randrange(2))

    def backward(self):
        start = self.now
        for _ in range(5):
            self.launch(50 * US, thread=_BACKWARD_THREAD, stack=None)
        self.rows.append(span(start, self.now, "backward"))

    def graph(self):
        id = self.call("cudaGraphLaunch", 9 * US)
        for node in range(20):
            self.run(
                lambda *at, node=node: kernel(*at, "node", id, graph=1, graph_node=node), 5 * US
            )

    def accidents(self):
        self.call("cudaMalloc", US, error=self.chance.choice(_ERRORS))
        self.call("cudaLaunchKernel", US)
        self.rows.append(
            ("overheads", {"name": "profiler", "start_ns": self.now, "end_ns": self.now + 300 * US})
        )
        self.now += 400 * US

    def compiling(self):
        start = self.now
        self.pause()
        self.rows.append(span(start, self.now, "XlaCompile:#module=f#", domain="TSL"))


_PIECES = """tiny_kernels waits small_copies large_copies allocations pause narrow_kernel backward graph
    accidents compiling"""


def random_run(chance):
    """Returns the rows of a few steps, each of which is made of the same few pieces."""
    program = _Program(chance)
    pieces = chance.sample(_PIECES.split(), chance.randint(2, 4))
    has_windows = chance.random() < 0.25
    is_marked = chance.random() < 0.5
    for _ in range(chance.randint(3, 5) if is_marked else chance.randint(5, 7)):
        start = program.now
        program.launch()
        for piece in pieces:
            getattr(program, piece)()
        if is_marked:
            program.rows.append(
                span(start, program.now, "step", kind=chance.choice(["push", "start"]))
            )
        else:
            program.launch(name="update", stack=0)
        if has_windows:
            program.rows.append(("windows", {"start_ns": start, "end_ns": program.now}))
            program.now += chance.randint(1, 5000) * US
    return [*program.rows, span(0, program.now, "all")]
