"""Divides the time among kernels that overlap on one stream.

Under programmatic dependent launch a kernel starts early, and then waits for the one before it. Its
duration includes that wait.
"""

import numpy as np

from gputime.model.arrays import number_groups
from gputime.model.events import NONE, Work
from gputime.profile.columns import LARGEST, Numbers


def head_starts(work: Work) -> Numbers:
    """Returns how long each piece of work ran before the earlier work on its stream had ended.

    `work` must be sorted by start. Work that ends first did not wait for the other, and gets 0.
    """
    found = np.zeros(len(work), np.int64)
    ends = np.where((work.ends < LARGEST) & (work.streams != NONE), work.ends, -LARGEST)
    if not (work.starts[1:] < ends[:-1]).any():
        return found
    streams, count = number_groups([work.devices, work.streams])
    order = np.argsort(streams, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(streams, minlength=count))[:-1]):
        reach, later = np.maximum.accumulate(ends[rows])[:-1], rows[1:]
        waited = (work.starts[later] < reach) & (reach < ends[later])
        found[later[waited]] = reach[waited] - work.starts[later[waited]]
    return found
