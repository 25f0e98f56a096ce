"""The integer arithmetic of one block's threads: enough to follow indices and addresses.

A value is an array with one 32-bit number for each thread. It is masked where it is not known, as
after any load or any instruction that is not listed here.
"""

import operator
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gputime.sass.instruction import Instruction

WARP = 32
Values: TypeAlias = Any  # a masked array; by NumPy's annotations, its operators give plain ones

_WORD = 0xFFFFFFFF
_COMPARISONS = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}
_LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
# They need the upper half of a 64-bit number, which never decides which sectors a warp touches.
_NOT_FOLLOWED = frozenset(
    ("X", "EX", "S64", "U64", "W", "PAND", "U8", "S8", "U16", "S16", "F64", "RELU")
)


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: bytes


def arguments_offset(chip: int) -> int:
    """Returns where the arguments begin in the first bank of constants."""
    return 0x380 if chip >= 100 else 0x210 if chip >= 90 else 0x160


class Registers:
    """Those of the second block in each direction, which touches no edge of the grid and is sure to have work."""

    def __init__(self, launch: Launch, chip: int) -> None:
        self.threads = np.arange(prod(launch.block))
        self.unknown: Values = np.ma.array(np.zeros_like(self.threads), mask=True)
        shape_at, padded = (
            0x360 if chip >= 100 else 0,
            launch.arguments + bytes(-len(launch.arguments) % 4),
        )
        grid_at = shape_at + (0x10 if chip >= 100 else 0xC)
        banks = {
            shape_at: launch.block,
            grid_at: launch.grid,
            arguments_offset(chip): np.frombuffer(padded, "<u4"),
        }
        self._constants = {
            at + 4 * place: int(word)
            for at, words in banks.items()
            for place, word in enumerate(words)
        }
        indices = np.unravel_index(self.threads, launch.block, order="F")
        self._values: dict[str, Values] = {
            name: self._spread(value)
            for name, value in (
                *zip(("SR_TID.X", "SR_TID.Y", "SR_TID.Z"), indices, strict=True),
                *((f"SR_CTAID.{axis}", int(size > 2)) for axis, size in zip("XYZ", launch.grid, strict=True)),
                ("SR_LANEID", self.threads % WARP),
                *((name, 0) for name in ("RZ", "URZ", "SRZ", "SR_CgaCtaId")),
                ("PT", 1), ("UPT", 1),
            )
        }  # fmt: skip

    def __getitem__(self, operand: str) -> Values:
        if operand[0] in "-~!" and not operand[1:].startswith("0x"):
            value = self[operand[1:]]
            return {"-": -value, "~": ~value, "!": value ^ 1}[operand[0]] & _WORD
        if re.fullmatch(r"-?0x[0-9a-f]+", operand):
            return self._spread(int(operand, 16) & _WORD)
        if found := re.fullmatch(r"c\[0x([04])\]\[(0x[0-9a-f]+|U?RZ)\]", operand):
            at = 0 if found[2].endswith("Z") else int(found[2], 16)
            word = (
                0 if found[1] == "4" else self._constants.get(at)
            )  # bank 4 has the addresses of variables
            return self.unknown if word is None else self._spread(word)
        return self._values.get(operand, self.unknown)

    def address(self, instruction: Instruction) -> Values:
        """Returns the lower half of the address that each thread loads or stores."""
        terms = re.findall(r"\[([^]]+)\]", " ".join(instruction.operands))[-1].split("+")
        parts = (re.fullmatch(r"(.+?)(?:\.X(\d+)|\.64|\.U32)?", each) for each in terms)
        return (
            reduce(operator.add, (self[each[1]] * int(each[2] or 1) for each in parts if each))
            & _WORD
        )

    def run(self, instruction: Instruction, where: Values) -> None:
        """`where` says which threads run it, and is masked for those that may."""
        results: dict[str, Values] = {}
        if _NOT_FOLLOWED.isdisjoint(instruction.modifiers):
            with (
                suppress(ValueError, KeyError, IndexError),
                np.errstate(all="ignore"),
            ):  # a form that we do not know
                results = self._results(instruction)
        for name in instruction.writes:
            value = results[name] & _WORD if name in results else self.unknown
            self._values[name] = np.ma.where(where, value, self[name])

    def forget(self, names: frozenset[str]) -> None:
        self._values |= dict.fromkeys(names, self.unknown)

    def _spread(self, value: Any) -> Values:
        return np.ma.array(np.broadcast_to(value, self.threads.shape), np.int64)

    def _upper(self, operand: str) -> Values:
        return self[operand if operand.endswith("RZ") else _next_word(operand)]

    def _results(self, instruction: Instruction) -> dict[str, Values]:
        opcode, modifiers = instruction.opcode.removeprefix("U"), instruction.modifiers
        first, sources = instruction.operands[0], instruction.sources
        values = [self[each] for each in sources]
        number = partial(_number, is_signed="U32" not in modifiers)
        match opcode, values:
            case (("MOV" | "S2R" | "S2UR" | "R2UR" | "CS2R" | "LDC" | "LDCU"), [value]):
                results, source = {first: value}, sources[0]
                for _ in range(len(instruction.writes) - 1):
                    first, source = _next_word(first), _next_word(source)
                    results[first] = self[source]
                return results
            case (("IADD3" | "IADD" | "VIADD"), _) if set(modifiers) <= {"64"}:
                return {first: reduce(operator.add, values)}
            case "IMAD", [a, b, c] if "HI" in modifiers or "WIDE" in modifiers:
                product = number(a) * number(b)
                upper = ((product + c) >> 32) + self._upper(sources[2])
                return (
                    {first: upper}
                    if "HI" in modifiers
                    else {first: product + c, _next_word(first): upper}
                )
            case "IMAD", [a, b, c]:
                return {first: a * b + c}
            case "LEA", [a, b, shift] if not modifiers:
                return {first: (a << shift) + b}
            case "LEA", [a, b, shift] if modifiers == ("HI", "SX32"):
                return {first: (_number(a) >> (32 - shift)) + b}
            case "LEA", [a, b, upper, shift] if modifiers == ("HI",):
                return {first: (upper << shift) + (a >> (32 - shift)) + b}
            case "SHF", [a, shift, _] if modifiers == ("L", "U32"):
                return {first: a << np.ma.minimum(shift, 32)}
            case "SHF", [_, shift, a] if modifiers[::2] == ("R", "HI"):
                return {first: number(a) >> np.ma.minimum(shift, 32)}
            case "IABS", [a]:
                return {first: abs(_number(a))}
            case (("IMNMX" | "VIMNMX"), [a, b, is_least]) if set(modifiers) <= {"U32", "S32"}:
                return {first: np.ma.where((number(a) < number(b)) == is_least, a, b)}
            case "SEL", [a, b, is_first] if not modifiers:
                return {first: np.ma.where(is_first, a, b)}
            case "LOP3", [a, b, c, _, _]:
                value = _look_up(int(sources[3], 16), a, b, c)
                return {first: (value != 0) * 1} | {
                    instruction.operands[instruction.result_count - 1]: value
                }
            case "PLOP3", [a, b, c, _, _]:
                return {first: _look_up(int(sources[3], 16), a, b, c) & 1}
            case "ISETP", [a, b, other]:
                holds = _COMPARISONS[modifiers[0]](number(a), number(b))
                return {first: _LOGIC[modifiers[-1]](holds * 1, other)}
            case "SHFL", [a, _, _] if modifiers == ("IDX",) and sources[1:] == ("RZ", "0x1f"):
                return {instruction.operands[1]: a[self.threads // WARP * WARP]}
            case "HFMA2", _ if (
                sources[:2] == ("-RZ", "RZ") and len(sources) == 4
            ):  # it loads a constant
                return {first: self._spread(np.array(sources[:1:-1], "<f2").view("<u4")[0])}
            # A division by a variable estimates the reciprocal with these three, and then corrects it.
            case "I2F", [a] if "RP" in modifiers:
                return {first: number(a).astype(np.float32).view(np.uint32).astype(np.int64)}
            case "MUFU", [a] if modifiers == ("RCP",):
                return {
                    first: (np.float32(1) / _as_float(a))
                    .astype(np.float32)
                    .view(np.uint32)
                    .astype(np.int64)
                }
            case "F2I", [a] if {"U32", "TRUNC"} <= set(modifiers):
                return {first: _as_float(a).astype(np.int64).clip(0, _WORD)}
        return {}


def _number(value: Values, is_signed: bool = True) -> Values:
    return (value ^ 0x80000000) - 0x80000000 if is_signed else value


def _as_float(value: Values) -> Values:
    return value.astype(np.uint32).view(np.float32)


def _next_word(operand: str) -> str:
    if found := re.fullmatch(r"(U?R)(\d+)", operand):
        return f"{found[1]}{int(found[2]) + 1}"
    if found := re.fullmatch(r"(c\[0x0\])\[(0x\w+)\]", operand):
        return f"{found[1]}[{int(found[2], 16) + 4:#x}]"
    return operand if operand.endswith("RZ") else "unknown"


def _look_up(table: int, a: Values, b: Values, c: Values) -> Values:
    result = a & b & c & 0
    for row in (each for each in range(8) if table >> each & 1):
        result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result & _WORD
