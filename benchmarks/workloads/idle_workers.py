"""Starts workers that wait as a DataLoader's do, and ends with its input. Usage: idle_workers.py COUNT"""

import multiprocessing
import queue
import sys
from contextlib import suppress


def work(tasks, results):
    results.put(None)  # which starts the queue's thread
    while True:
        with suppress(queue.Empty):
            tasks.get(timeout=5)


context = multiprocessing.get_context("fork")
results = context.Queue()
for _ in range(int(sys.argv[1])):
    context.Process(target=work, args=(context.Queue(), results), daemon=True).start()
    results.get()
print(flush=True)
sys.stdin.read()
