"""Follows a few blocks through a kernel, to learn which threads run each instruction and what they touch.

It makes one pass, so a loop shows its first round. What depends on loaded data stays unknown.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gputime.profile.columns import Numbers
from gputime.sass.accesses import Access, excesses
from gputime.sass.instruction import Instruction
from gputime.sass.registers import WARP, Launch, Registers, Values

_WITH_ADDRESSES = ("LDG", "STG", "LDGSTS", "LDS", "STS", "ATOMG", "RED", "REDG")
_MASKS = {
    "0xc0",
    "0x30",
    "0xc",
}  # the tables with which LOP3 gives a AND b, where either may be inverted


@dataclass
class Behaviour:
    active_lanes: float  # at most this share of a warp's threads run it
    branch: int | None  # the place of the comparison that parts them
    # How many times the needed sectors it touches in global memory, or the needed turns it takes in shared
    # memory. For an atomic, how many of the block's threads share an address.
    excess: float | None = None


@dataclass
class _Flow:
    # For each thread, 1 if it gets here in the first round of each loop. A branch that is not known halves that.
    now: Numbers
    ever: Numbers  # whether it may get here in any round
    branch: int | None = None

    def __or__(self, other: "_Flow") -> "_Flow":
        is_parted = self.ever.any() and self.branch is not None
        return _Flow(
            self.now + other.now, self.ever | other.ever, self.branch if is_parted else other.branch
        )


@dataclass
class _Block:
    registers: Registers
    changing: set[str] = field(default_factory=set)  # the registers that differ from round to round
    # Those of them whose pattern across the threads differs too.
    reshaped: set[str] = field(default_factory=set)
    setters: dict[str, int] = field(default_factory=dict)

    def narrowed(self, flow: _Flow, predicates: Sequence[str], holds: bool) -> _Flow:
        """Returns the threads for which all the predicates may hold, or else those for which one may not."""
        names = [each.lstrip("!") for each in predicates]
        now = ((self.value_of(predicates) == holds) * 1.0).filled(0.5)
        if not self.changing.isdisjoint(names):
            return _Flow(flow.now * now, flow.ever, flow.branch)
        ever = flow.ever & (now > 0)
        parts = ever.any() and _active_lanes(ever) < _active_lanes(flow.ever)
        return _Flow(flow.now * now, ever, self.setters.get(names[0]) if parts else flow.branch)

    def value_of(self, predicates: Sequence[str]) -> Values:
        value = self.registers["PT"]
        for each in predicates:
            value = value & self.registers[each]
        return value


def follow_launch(code: Sequence[Instruction], launch: Launch, chip: int) -> dict[int, Behaviour]:
    """Follows an early, a middle and a late block, away from the grid's edges where it is large enough."""
    blocks = zip(
        *((min(1, size // 3), size // 2, size - 1 - min(1, size // 3)) for size in launch.grid),
        strict=True,
    )
    return mildest(_follow(code, Registers(launch, chip, each)) for each in set(blocks))


def mildest(all_seen: Iterable[dict[int, Behaviour]]) -> dict[int, Behaviour]:
    """Samples do not say which block or launch they are from, so a flaw counts only if all have it."""
    found: dict[int, Behaviour] = {}
    for seen in all_seen:
        for place, new in seen.items():
            old = found.get(place, new)
            widest = max(old, new, key=lambda each: each.active_lanes)
            excess = min(filter(None, (old.excess, new.excess)), default=None)
            found[place] = Behaviour(widest.active_lanes, widest.branch, excess)
    return found


def _follow(code: Sequence[Instruction], registers: Registers) -> dict[int, Behaviour]:
    """Returns the behaviour of each instruction that the block reaches."""
    block, everybody = _Block(registers), np.ones(len(registers.threads))
    nobody = _Flow(0 * everybody, everybody == 0)
    flow, arrivals = _Flow(everybody, everybody == 1), defaultdict[int, _Flow](lambda: nobody)
    loop_ends = {
        each.target: place
        for place, each in enumerate(code)
        if each.opcode == "BRA" and (each.target or 0) <= place
    }
    behaviours: dict[int, Behaviour] = {}
    accesses: dict[int, Access] = {}
    for place, instruction in enumerate(code):
        if place in arrivals:
            flow |= arrivals.pop(place)
        if not flow.ever.any():
            continue
        if not flow.now.any():  # it comes only after a later round
            block.registers.forget(frozenset(block.changing))
            flow = _Flow(flow.ever / 2, flow.ever, flow.branch)
        if place in loop_ends:
            block.changing.update(*(each.writes for each in code[place : loop_ends[place]]))
        predicates = _predicates(instruction)
        own = block.narrowed(flow, predicates, True)
        if own.ever.any():
            behaviours[place] = Behaviour(_active_lanes(own.ever), own.branch)
        if instruction.opcode in _WITH_ADDRESSES and (access := _access(block, instruction, own)):
            accesses[place] = access
        if instruction.opcode in ("BRA", "EXIT", "RET", "BRX"):
            is_forward = instruction.target is not None and instruction.target > place
            if is_forward:
                arrivals[instruction.target or 0] |= own
            if not instruction.is_conditional:
                flow = nobody
            elif is_forward or instruction.target is None:
                flow = block.narrowed(flow, predicates, False)
        elif instruction.opcode == "CALL":
            block.registers.forget(_written_by(code, instruction))
        else:
            _run(block, instruction, place, flow)
    for place, excess in excesses(accesses).items():
        behaviours[place].excess = excess
    return behaviours


def _access(block: _Block, instruction: Instruction, flow: _Flow) -> Access | None:
    """Returns None unless both the threads that take part and their addresses are certain."""
    threads, inputs = np.flatnonzero(flow.now), instruction.address_registers
    addresses = block.registers.address(instruction)[threads]
    if (
        not len(threads)
        or (flow.now[threads] < 1).any()
        or np.ma.is_masked(addresses)
        or block.reshaped & inputs
    ):
        return None
    return Access(instruction, threads, addresses.filled(), bool(block.changing & inputs))


def _predicates(instruction: Instruction) -> list[str]:
    of_branch = instruction.operands[:-1] if instruction.opcode == "BRA" else ()
    if instruction.opcode == "EXIT":
        of_branch = instruction.operands
    return [*filter(None, [instruction.guard]), *of_branch] + ["unknown"] * (
        "DIV" in instruction.modifiers
    )


def _run(block: _Block, instruction: Instruction, place: int, flow: _Flow) -> None:
    if block.reshaped & instruction.reads or _scales_by_round(block, instruction):
        block.reshaped |= instruction.writes
    elif not instruction.guard:
        block.reshaped -= instruction.writes
    block.registers.run(
        instruction, np.ma.where(flow.now > 0, block.value_of(_predicates(instruction)), 0)
    )
    if not block.changing.isdisjoint(instruction.reads):
        block.changing |= instruction.writes
    elif not instruction.guard and ((flow.now > 0) == flow.ever).all():
        block.changing -= instruction.writes
    block.setters |= dict.fromkeys(instruction.writes, place)


def _scales_by_round(block: _Block, instruction: Instruction) -> bool:
    """Whether it multiplies, shifts or masks a thread's own number by one that changes, as in `thread * stride`."""
    masks = instruction.opcode == "LOP3" and not _MASKS.isdisjoint(instruction.sources[3:4])
    if not masks and instruction.opcode not in ("IMAD", "SHF"):
        return False
    factors = [
        each.lstrip("-~")
        for each in instruction.sources[: 2 if instruction.opcode == "IMAD" else 3]
    ]
    differs = {each: np.ma.ptp(block.registers[each]) != 0 for each in factors}
    return any(differs.values()) and any(
        each in block.changing and not differs[each] for each in factors
    )


def _written_by(code: Sequence[Instruction], call: Instruction) -> frozenset[str]:
    """Subroutines follow the kernel. One in another section may write any register."""
    return frozenset().union(*(each.writes for each in code[call.target or 0 :]))


def _active_lanes(threads: Numbers) -> float:
    """Whole warps that stay away cost nothing."""
    starts = np.arange(0, len(threads), WARP)
    counts, sizes = np.add.reduceat(threads * 1, starts), np.diff(starts, append=len(threads))
    return float(counts.sum() / max(1, sizes[counts > 0].sum()))
