from collections import defaultdict
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gputime.analyses.long_gaps import GapSum, LongGap, LongGaps

STACKS = st.integers(-1, 2)
BATCHES = st.lists(st.lists(st.tuples(st.integers(1, 9), STACKS, STACKS), max_size=12), max_size=6)


@given(BATCHES)
def test_the_longest_gaps_are_kept_and_the_rest_are_summed_by_their_stacks(batches):
    long, every = LongGaps(), []
    with patch("gputime.analyses.long_gaps._KEPT", 3):
        for batch in batches:
            rows = [
                LongGap(ns, start, start + ns, before, after, 0)
                for start, (ns, before, after) in enumerate(batch, len(every))
            ]
            long.keep(np.array(rows, np.int64).reshape(-1, len(LongGap._fields)))
            every += rows

    assert set(sorted(every)[-3:]) <= set(long.singly()) and len(long.singly()) <= 6
    rest = defaultdict(list)
    for gap in set(every) - set(long.singly()):
        rest[gap.stack_before, gap.stack_after].append(gap)
    assert long.summed == {
        stacks: GapSum(len(gaps), sum(gap.ns for gap in gaps), max(gaps))
        for stacks, gaps in rest.items()
    }
