"""Writes a made-up program's rows from a description of what it does, one launch after the other."""

from contextlib import contextmanager, nullcontext
from itertools import count

from tests.profiles import call, copy, kernel, span

US = 1000


class Stage:
    """The CPU waits for each launch, so a kernel of 90 µs takes 100 µs of the run."""

    def __init__(self, has_stacks=True):
        self.now = 0
        self.rows = []
        self._has_stacks = has_stacks
        self._ids = count(1)
        self._stacks = {}
        self._stack = None

    @contextmanager
    def frame(self, **frame):
        outer, key = self._stack, (self._stack, *frame.items())
        if key not in self._stacks and self._has_stacks:
            self._stacks[key] = len(self._stacks) + 1
            self.rows.append(("frames", {"stack": self._stacks[key], "parent": outer, **frame}))
        self._stack = self._stacks.get(key)
        yield
        self._stack = outer

    def at(self, line, function="main", file="/home/train.py"):
        return self.frame(file=file, line=line, function=function)

    def layer(self, type_, instance, parent=None, name=None):
        row = "submodules", {"parent": parent, "instance": instance, "name": name, "type": type_}
        if name and row not in self.rows:
            self.rows.append(row)
        return self.frame(kind="layer", function=type_, instance=instance)

    @contextmanager
    def range(self, name, **more):
        start = self.now
        yield
        self.rows.append(span(start, self.now, name, **more))

    def launch(self, name="k", us=90, line=None):
        with self.at(line) if line else nullcontext():
            id = next(self._ids)
            self.rows.append(call(self.now, self.now + 5 * US, correlation=id, stack=self._stack))
            self.rows.append(kernel(self.now + 10 * US, self.now + (10 + us) * US, name, id))
            self.now += (10 + us) * US

    def copy(self, direction, size=4, us=90):
        id = next(self._ids)
        self.rows.append(
            call(self.now, self.now + (10 + us) * US, "cudaMemcpy", id, stack=self._stack)
        )
        times = self.now + 10 * US, self.now + (10 + us) * US
        self.rows.append(copy(*times, size, direction, id, source_memory="pageable"))
        self.now += (10 + us) * US

    def call(self, name, us):
        self.rows.append(call(self.now, self.now + us * US, name, next(self._ids)))
        self.now += us * US

    def pause(self, us):
        self.now += us * US

    def forward(self, layers=4, us=90):
        """Takes `layers` times 300 µs, and 200 µs more."""
        self.launch("embed", us, line=10)
        for _ in range(layers):
            for line, name in enumerate(("norm", "attend", "mix"), 11):
                self.launch(name, us, line=line)
        self.launch("head", us, line=14)

    def update(self):
        with self.at(30), self.at(1, "step", "/env/site-packages/torch/optim/sgd.py"):
            for _ in range(3):
                self.launch("void at::native::multi_tensor_apply_kernel<Add>()")
