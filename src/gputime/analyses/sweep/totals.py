"""The list of the reducers that the sweep feeds."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import fields

from gputime.analyses.totals.launch_count import LaunchCount
from gputime.analyses.totals.reducers import CallTotals, Durations, RangeTotals, WorkTotals
from gputime.model.landmarks import Landmarks
from gputime.model.launch_order import LaunchOrder
from gputime.model.slices import TimeSlice


class Totals(Struct, frozen=True):
    """Each field is a reducer: a Struct with the class methods `of(time_slice)` and `merged(parts)`.

    The parts come in order of time. Merging them must give what `of` would give for one slice that
    covers them all. Adding a field here is all it takes to have it swept, merged and stored.
    """

    landmarks: Landmarks
    durations: Durations
    work: WorkTotals
    calls: CallTotals
    ranges: RangeTotals
    launches: LaunchCount
    order: LaunchOrder

    @classmethod
    def of(cls, time_slice: TimeSlice, landmarks: Landmarks) -> Self:
        """Runs every reducer on the slice, except `Landmarks`.

        The sweep passes the landmarks in, because it has already needed them for the coverage.
        """
        return cls(landmarks, *(reducer.of(time_slice) for _, reducer in _REDUCERS[1:]))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            *(
                reducer.merged([getattr(each, name) for each in parts])
                for name, reducer in _REDUCERS
            )
        )


_REDUCERS = [(field.name, field.type) for field in fields(Totals)]
