"""Follows one block through a kernel, to learn which of its threads run each instruction and what they touch.

It makes one pass, so a loop shows its first round. What depends on loaded data stays unknown.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputime.profile.columns import Numbers
from gputime.sass.instruction import Instruction
from gputime.sass.registers import WARP, Launch, Registers, Values

_SECTOR_BYTES, _SECTORS_IN_A_LINE, _BANKS = 32, 4, 32
_ALWAYS_SLOW = 8  # times the sectors, even if neighbouring accesses use the rest of them
_WITH_ADDRESSES = ("LDG", "STG", "LDS", "STS", "ATOMG", "RED", "REDG")


@dataclass
class Behaviour:
    active_lanes: float  # at most this share of a warp's threads run it
    branch: int | None  # the place of the comparison that parts them
    # How many times the needed sectors it touches in global memory, or the needed turns it takes in shared
    # memory. For an atomic, how many of the block's threads share an address.
    excess: float | None = None


class _Access(NamedTuple):
    warps: Numbers
    addresses: Numbers
    bytes: int


@dataclass
class _Flow:
    now: Numbers  # the threads that get here in the first round of each loop, or may
    ever: Numbers  # those that may in any round
    branch: int | None = None

    def __or__(self, other: "_Flow") -> "_Flow":
        is_parted = self.ever.any() and self.branch is not None
        return _Flow(
            self.now | other.now, self.ever | other.ever, self.branch if is_parted else other.branch
        )


@dataclass
class _Block:
    registers: Registers
    changing: set[str] = field(default_factory=set)  # the registers that differ from round to round
    setters: dict[str, int] = field(default_factory=dict)

    def narrowed(self, flow: _Flow, predicates: Sequence[str], holds: bool) -> _Flow:
        """Returns the threads for which all the predicates may hold, or else those for which one may not."""
        names = [each.lstrip("!") for each in predicates]
        now = (self.value_of(predicates) == holds).filled(True)
        if not self.changing.isdisjoint(names):
            return _Flow(flow.now & now, flow.ever, flow.branch)
        ever = flow.ever & now
        parts = ever.any() and _active_lanes(ever) < _active_lanes(flow.ever)
        return _Flow(flow.now & now, ever, self.setters.get(names[0]) if parts else flow.branch)

    def value_of(self, predicates: Sequence[str]) -> Values:
        value = self.registers["PT"]
        for each in predicates:
            value = value & self.registers[each]
        return value


def follow_block(code: Sequence[Instruction], launch: Launch, chip: int) -> dict[int, Behaviour]:
    """Returns the behaviour of each instruction that the block reaches."""
    block = _Block(Registers(launch, chip))
    nobody = np.zeros(len(block.registers.threads), bool)
    flow, arrivals = _Flow(~nobody, ~nobody), defaultdict[int, _Flow](lambda: _Flow(nobody, nobody))
    loop_ends = {
        each.target: place
        for place, each in enumerate(code)
        if each.opcode == "BRA" and (each.target or 0) <= place
    }
    behaviours: dict[int, Behaviour] = {}
    accesses: dict[int, _Access] = {}
    for place, instruction in enumerate(code):
        if place in arrivals:
            flow |= arrivals.pop(place)
        if not flow.ever.any():
            continue
        if not flow.now.any():  # it comes only after a later round
            block.registers.forget(frozenset(block.changing))
            flow = _Flow(flow.ever, flow.ever, flow.branch)
        if place in loop_ends:
            block.changing.update(*(each.writes for each in code[place : loop_ends[place]]))
        predicates = _predicates(instruction)
        own = block.narrowed(flow, predicates, True)
        if own.ever.any():
            behaviours[place] = Behaviour(_active_lanes(own.ever), own.branch)
        if instruction.opcode in _WITH_ADDRESSES and own.now.any():
            addresses = block.registers.address(instruction)[own.now]
            if not np.ma.is_masked(addresses):
                accesses[place] = _Access(
                    np.flatnonzero(own.now) // WARP, addresses.filled(), instruction.bytes
                )
        if instruction.opcode in ("BRA", "EXIT", "RET", "BRX"):
            is_forward = instruction.target is not None and instruction.target > place
            if is_forward:
                arrivals[instruction.target or 0] |= own
            if not instruction.is_conditional:
                flow = _Flow(nobody, nobody)
            elif is_forward or instruction.target is None:
                flow = block.narrowed(flow, predicates, False)
        elif instruction.opcode == "CALL":
            block.registers.forget(_written_by(code, instruction))
        else:
            _run(block, instruction, place, flow)
    for place, excess in _excesses(code, accesses).items():
        behaviours[place].excess = excess
    return behaviours


def _predicates(instruction: Instruction) -> list[str]:
    of_branch = instruction.operands[:-1] if instruction.opcode == "BRA" else ()
    if instruction.opcode == "EXIT":
        of_branch = instruction.operands
    return [*filter(None, [instruction.guard]), *of_branch] + ["unknown"] * (
        "DIV" in instruction.modifiers
    )


def _run(block: _Block, instruction: Instruction, place: int, flow: _Flow) -> None:
    block.registers.run(
        instruction, np.ma.where(flow.now, block.value_of(_predicates(instruction)), 0)
    )
    if not block.changing.isdisjoint(instruction.reads):
        block.changing |= instruction.writes
    elif not instruction.guard and (flow.now == flow.ever).all():
        block.changing -= instruction.writes
    block.setters |= dict.fromkeys(instruction.writes, place)


def _written_by(code: Sequence[Instruction], call: Instruction) -> frozenset[str]:
    """Subroutines follow the kernel. One in another section may write any register."""
    return frozenset().union(*(each.writes for each in code[call.target or 0 :]))


def _active_lanes(threads: Numbers) -> float:
    """Whole warps that stay away cost nothing."""
    starts = np.arange(0, len(threads), WARP)
    counts, sizes = np.add.reduceat(threads * 1, starts), np.diff(starts, append=len(threads))
    return float(counts.sum() / max(1, sizes[counts > 0].sum()))


def _excesses(code: Sequence[Instruction], accesses: dict[int, _Access]) -> dict[int, float]:
    excesses = {}
    for place, access in accesses.items():
        if code[place].unit == "atomic":
            excesses[place] = len(access.addresses) / len(np.unique(access.addresses))
        else:
            excesses[place] = _turns(access) if code[place].unit == "shared" else _sectors([access])
    # Reading the fields of a struct one by one wastes nothing, since the cache keeps the sectors in between.
    for opcode in ("LDG", "STG"):
        places = [
            each
            for each in accesses
            if code[each].opcode == opcode and 1 < excesses[each] < _ALWAYS_SLOW
        ]
        together = _sectors([accesses[each] for each in places]) if places else 1
        excesses |= {each: min(excesses[each], together) for each in places}
    return excesses


def _distinct(accesses: Sequence[_Access], unit_bytes: int) -> tuple[Numbers, Numbers]:
    """Returns the warp and the number of each unit of memory that a warp touches."""
    keys = np.unique(
        np.concatenate(
            [
                each.warps << 32 | (each.addresses + offset) // unit_bytes
                for each in accesses
                for offset in range(0, each.bytes, unit_bytes)
            ]
        )
    )
    return keys >> 32, keys & 0xFFFFFFFF


def _sectors(accesses: Sequence[_Access]) -> float:
    """Any request may take the sectors of one cache line."""
    used_bytes = np.bincount(_distinct(accesses, 1)[0])
    needed = np.maximum(_SECTORS_IN_A_LINE, -(-used_bytes[used_bytes > 0] // _SECTOR_BYTES))
    return max(1, len(_distinct(accesses, _SECTOR_BYTES)[0]) / int(needed.sum()))


def _turns(access: _Access) -> float:
    warps, words = _distinct([access], 4)
    in_banks = np.zeros((warps.max() + 1, _BANKS), int)
    np.add.at(in_banks, (warps, words % _BANKS), 1)
    return float(in_banks.max(axis=1).sum() / (-(-in_banks.sum(axis=1) // _BANKS)).sum())
