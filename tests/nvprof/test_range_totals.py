import csv

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gputime.nvprof.interval_totals import KeyedTotals, totals_in_intervals
from tests.nvprof.oracle import ours
from tests.profiles import call, kernel, span

positions, few = st.integers(0, 40), st.integers(0, 2)


def columns(rows):
    return np.array(rows, np.int64).reshape(-1, 3).T


@given(
    durations=st.lists(st.tuples(positions, few, st.integers(0, 1000))),
    intervals=st.lists(st.tuples(few, positions, positions)),
)
def test_a_duration_counts_once_for_each_owner_of_an_interval_around_it(durations, intervals):
    totals = totals_in_intervals(KeyedTotals.of(*columns(durations)), *columns(intervals))

    for owner in range(3):
        owned = {at for own, low, high in intervals if own == owner for at in range(low, high)}
        wanted = []
        for name in range(3):
            if inside := [(at, ns) for at, own, ns in durations if own == name and at in owned]:
                places, times = zip(*inside, strict=True)
                wanted.append((name, min(places), len(times), sum(times), min(times), max(times)))
        assert list(totals.rows_of(owner)) == wanted


def test_nested_ranges_each_hold_the_launches_of_their_own_thread(make):
    rows = [span(10 * level, 1000 - level, f"level {level:02}") for level in range(1, 41)]
    for level in range(1, 41):
        rows += [
            call(10 * level, 10 * level + 1, correlation=level),
            kernel(2000 * level, 2001 * level, correlation=level),
        ]
    rows += [call(500, 501, correlation=99, thread=5), kernel(600, 700, correlation=99)]

    lines = ours(make(rows).profile, "--csv -u ns")
    tables = csv.reader(lines[lines.index("======== NVTX result:") :])
    kernels = [row for row in tables if row[:1] == ["GPU activities"]]
    assert [[float(row[column]) for column in (2, 3, 5, 6)] for row in kernels] == [
        [sum(range(level, 41)), 41 - level, level, 40] for level in range(1, 41)
    ]
