"""How much more than it needs an access to memory takes, given the address of each thread."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputime.profile.columns import Numbers
from gputime.sass.instruction import Instruction
from gputime.sass.registers import WARP

_SECTOR_BYTES, _LINE_BYTES, _BANKS, _BANK_BYTES = 32, 128, 32, 4
_SLOW_LINES = 16  # a request for this many cache lines is slow even if they are all in the cache


class Access(NamedTuple):
    instruction: Instruction
    threads: Numbers
    addresses: Numbers
    moves_on: bool  # in each round of a loop


def excesses(accesses: Mapping[int, Access]) -> dict[int, float]:
    """Returns `Behaviour.excess`, where it can be told."""
    found: dict[int, float] = {}
    fields: defaultdict[object, list[int]] = defaultdict(list)
    for place, access in accesses.items():
        if access.instruction.unit == "atomic":
            found[place] = len(access.addresses) / len(np.unique(access.addresses))
        elif access.instruction.unit == "shared":
            found[place] = _turns(access)
        elif (own := _sectors([access])) == 1 or _lines(access) >= _SLOW_LINES:
            found[place] = own
        elif not access.moves_on:  # or later rounds may use the rest of its sectors
            pattern = access.threads.tobytes(), (access.addresses - access.addresses[0]).tobytes()
            fields[access.instruction.opcode, pattern].append(place)
    # Reading the fields of a struct one by one wastes nothing, since the cache keeps the sectors in between.
    for places in fields.values():
        together = _sectors([accesses[each] for each in places])
        found |= {each: min(together, _sectors([accesses[each]])) for each in places}
    return found


def _distinct(accesses: Sequence[Access], unit_bytes: int, group: int = WARP) -> Numbers:
    """Returns each unit of memory that a group of threads touches, with the group's number in the upper half."""
    return np.unique(
        np.concatenate(
            [
                each.threads // group << 33 | (each.addresses + offset) // unit_bytes
                for each in accesses
                for offset in range(0, each.instruction.bytes, unit_bytes)
            ]
        )
    )


def _lines(access: Access) -> float:
    return len(_distinct([access], _LINE_BYTES)) / len(np.unique(access.threads // WARP))


def _sectors(accesses: Sequence[Access]) -> float:
    """Any request may take the sectors of one cache line, and a long run of bytes may be misaligned."""
    used = _distinct(accesses, 1)
    starts = np.flatnonzero(np.diff(used, prepend=-2) != 1)
    runs = np.diff(starts, append=len(used))
    is_misaligned = (runs >= _SECTOR_BYTES) & (used[starts] % _SECTOR_BYTES != 0)
    needed_bytes = np.bincount(used[starts] >> 33, runs + _SECTOR_BYTES * is_misaligned)
    needed = np.ceil(np.maximum(_LINE_BYTES, needed_bytes[needed_bytes > 0]) / _SECTOR_BYTES)
    return max(1, len(_distinct(accesses, _SECTOR_BYTES)) / float(needed.sum()))


def _turns(access: Access) -> float:
    """Wide accesses are served by half-warps or quarter-warps."""
    words = _distinct(
        [access], _BANK_BYTES, WARP // max(1, access.instruction.bytes // _BANK_BYTES)
    )
    in_banks = np.zeros(((words[-1] >> 33) + 1, _BANKS), int)
    np.add.at(in_banks, (words >> 33, words % _BANKS), 1)
    return float(in_banks.max(axis=1)[in_banks.any(axis=1)].mean())
