from collections import defaultdict
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gputime.analyses.time.long_gaps import GapRows, GapSum, LongGap, LongGaps

STACKS = st.integers(-1, 2)
BATCHES = st.lists(st.lists(st.tuples(st.integers(1, 9), STACKS, STACKS), max_size=12), max_size=6)


@given(BATCHES)
def test_the_longest_gaps_are_kept_and_the_rest_are_summed_by_their_stacks(batches):
    parts, every = [LongGaps.of(GapRows.empty(), GapRows.empty())], []
    with patch("gputime.analyses.time.long_gaps._KEPT", 3):
        for batch in filter(None, batches):
            gaps = [
                LongGap(ns, start, start + ns, before, after, 0)
                for start, (ns, before, after) in enumerate(batch, len(every))
            ]
            columns = np.array([(*gap, 1, gap.ns) for gap in gaps]).T
            parts.append(LongGaps.of(GapRows(*columns), GapRows.empty()))
            every += gaps
        long = LongGaps.merged(parts)

    assert {each.longest for each in long.single.sums()} == set(sorted(every)[-3:])
    rest = defaultdict(list)
    for gap in sorted(every)[:-3]:
        rest[gap.stack_before, gap.stack_after].append(gap)
    assert set(long.summed.sums()) == {
        GapSum(len(gaps), sum(gap.ns for gap in gaps), max(gaps)) for gaps in rest.values()
    }
