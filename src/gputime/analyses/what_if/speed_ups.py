"""How much faster each kernel gets, as SQL over `with_devices`."""

from collections.abc import Sequence

from gputime.analyses.counters.roofline import roofline_of
from gputime.analyses.what_if.changes import BY_ROOFLINE, HOW_TO_WRITE, Change, factor_of
from gputime.errors import GputimeError
from gputime.model.event_tables import BLOCKS_SQL
from gputime.model.kernel_kinds import IS_COMMUNICATION_SQL
from gputime.model.selection import kernels_named
from gputime.profile.database import literal
from gputime.profile.profile import Profile


def with_devices(kernels: str = "kernels") -> str:
    return f"{kernels} LEFT JOIN (SELECT process, device, multiprocessors FROM devices) USING (process, device)"


def by_name(profile: Profile, changes: Sequence[Change]) -> str:
    """Returns SQL for each kernel's speed-up under the changes that name a kernel.

    Names are looked up in the whole profile, so that each means the same in every process.
    """
    factors = ["1"]
    for change in changes:
        if not change.kernel:
            continue
        if not (matches := kernels_named(profile, change.kernel)):
            raise GputimeError(f"No kernel's name contains {change.kernel!r}.", HOW_TO_WRITE)
        factors.append(f"if({matches}, {change.factor}::DOUBLE, 1)")
    return " * ".join(factors)


def by_hardware(process: Profile, changes: Sequence[Change]) -> str:
    every = f"{factor_of(changes, 'kernels')}::DOUBLE * {by_cores(factor_of(changes, 'cores'))}"
    links = f"{factor_of(changes, 'communication')}::DOUBLE"
    return f"if({IS_COMMUNICATION_SQL}, {links}, {every}) * {_by_roofline(process, changes)}"


def by_cores(factor: float) -> str:
    """Returns SQL for a kernel's speed-up on a GPU with `factor` times as many multiprocessors.

    A kernel cannot use more multiprocessors than it has blocks.
    """
    used = "least({}, multiprocessors * {}::DOUBLE)"
    return (
        f"coalesce({used.format(BLOCKS_SQL, factor)} / nullif({used.format(BLOCKS_SQL, 1)}, 0), 1)"
    )


def _by_roofline(process: Profile, changes: Sequence[Change]) -> str:
    if not any(each.target in BY_ROOFLINE for each in changes):
        return "1"
    factors = [factor_of(changes, target) for target in BY_ROOFLINE]
    cases = (
        f"WHEN {literal(name)} THEN {each.speed_up(*factors)}"
        for name, each in roofline_of(process).items()
    )
    return f"(CASE name WHEN NULL THEN 1 {' '.join(cases)} ELSE 1 END)::DOUBLE"
