"""What these programs share: each prints its result, and its steps' times by its own clock."""

import json
import os
import time

# The tests of the backward link run the same programs on the CPU.
DEVICE = os.environ.get("PROGRAM_DEVICE", "cuda")


class Clock:
    def __init__(self):
        self.steps_ns = []
        self.restart()

    def restart(self):
        self._latest_ns = time.perf_counter_ns()

    def end_step(self):
        now_ns = time.perf_counter_ns()
        self.steps_ns.append(now_ns - self._latest_ns)
        self._latest_ns = now_ns

    def print(self, result, **more):
        print(json.dumps({"result": result, "steps_ns": self.steps_ns, **more}))
