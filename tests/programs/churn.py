"""Makes and frees threads, generators, coroutines and code objects at full speed, and forks.

Usage: churn.py SECONDS SEED. Every function's name says which line of which caller may call it, so
that a reader of the samples can tell a frame that never existed.
"""

import os
import random
import sys
import threading
import time

chance = random.Random(int(sys.argv[2]))


def leaf_of_first():
    return 1


def leaf_of_second():
    return sum(range(20))


def calls():
    for _ in range(2000):
        leaf_of_first()  # calls leaf_of_first
        abs(-1)
        leaf_of_second()  # calls leaf_of_second


def numbers():
    for _ in range(5):
        yield leaf_of_first()  # calls leaf_of_first


def generators():
    for _ in range(1000):
        list(numbers())  # calls numbers
        next(numbers())  # calls numbers


class Pause:
    def __await__(self):
        yield


async def inner():
    await Pause()  # calls __await__


async def outer():
    await inner()  # calls inner


def coroutines():
    for _ in range(500):
        running = outer()  # calls outer
        running.send(None)  # calls outer
        running.close()  # calls outer, inner, __await__


def fails(depth):
    if not depth:
        raise ValueError
    fails(depth - 1)  # calls fails


def exceptions():
    for _ in range(20):
        try:
            fails(chance.randrange(300))  # calls fails, randrange
        except ValueError:
            continue


def code():
    for _ in range(10):
        number = chance.randrange(1000)  # calls randrange
        source = "\n" * (number % 9) + f"def made_{number}(): return sum(range({number}))"
        names = {}
        exec(compile(source, f"made_{number}.py", "exec"), names)  # calls <module>
        names.pop(f"made_{number}")()  # calls made


def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for task in TASKS:
            task()  # calls calls, generators, coroutines, exceptions, code


def main():
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        threads = [threading.Thread(target=work, args=(each / 1000,)) for each in range(4)]
        for each in threads:
            each.start()
        work(0.03)
        for each in threads:
            each.join()
        if not (child := os.fork()):
            work(chance.choice([0, 0, 0.08]))
            os._exit(0)
        work(0.03)
        os.waitpid(child, 0)


# Their rounds give each a like share of the time, so that a short run samples all of them.
TASKS = (calls, generators, coroutines, exceptions, code)
main()
