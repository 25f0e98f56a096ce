"""The integer arithmetic of one block's threads: enough to follow indices and addresses.

A value is an array with one 32-bit number for each thread. It is masked where it is not known, as
after any load or any instruction that is not listed here.
"""

import operator
import re
from collections.abc import Sequence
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
_WIDE = frozenset(("64", "X", "EX", "S64", "U64"))
_MOVES = ("MOV", "S2R", "S2UR", "R2UR", "CS2R", "LDC", "LDCU")
_NOT_FOLLOWED = frozenset(("W", "PAND", "U8", "S8", "U16", "S16", "F64", "RELU", "U16x2", "S16x2"))


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: bytes


def arguments_offset(chip: int) -> int:
    """Returns where the arguments begin in the first bank of constants."""
    return 0x380 if chip >= 100 else 0x210 if chip >= 90 else 0x160


class Registers:
    def __init__(self, launch: Launch, chip: int, block_index: Sequence[int]) -> None:
        self.threads = np.arange(prod(launch.block))
        self.unknown: Values = np.ma.array(np.zeros_like(self.threads), mask=True)
        shape_at = 0x360 if chip >= 100 else 0
        padded = launch.arguments + bytes(-len(launch.arguments) % 4)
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
                *zip(("SR_CTAID.X", "SR_CTAID.Y", "SR_CTAID.Z"), block_index, strict=True),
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
            # Bank 4 has the addresses of variables.
            word = 0 if found[1] == "4" else self._constants.get(at)
            return self.unknown if word is None else self._spread(word)
        return self._values.get(operand, self.unknown)

    def address(self, instruction: Instruction) -> Values:
        """Returns the lower half of the address that each thread loads or stores."""
        parts = (
            re.fullmatch(r"(.+?)(?:\.X(\d+)|\.64|\.U32)?", each)
            for each in instruction.address_terms
        )
        return (
            reduce(operator.add, (self[each[1]] * int(each[2] or 1) for each in parts if each))
            & _WORD
        )

    def run(self, instruction: Instruction, where: Values) -> None:
        """`where` says which threads run it, and is masked for those that may."""
        results: dict[str, Values] = {}
        if _NOT_FOLLOWED.isdisjoint(instruction.modifiers):
            # These errors come from a form of the instruction that we do not know.
            with suppress(ValueError, KeyError, IndexError), np.errstate(all="ignore"):
                is_wide = (
                    not _WIDE.isdisjoint(instruction.modifiers)
                    and instruction.opcode.removeprefix("U") not in _MOVES
                )
                results = (self._wide_results if is_wide else self._results)(instruction)
        for name in instruction.writes:
            value = results[name] & _WORD if name in results else self.unknown
            self._values[name] = np.ma.where(where, value, self[name])

    def forget(self, names: frozenset[str]) -> None:
        self._values |= dict.fromkeys(names, self.unknown)

    def _spread(self, value: Any) -> Values:
        return np.ma.array(np.broadcast_to(value, self.threads.shape), np.int64)

    def _upper(self, operand: str) -> Values:
        if re.fullmatch(r"-?0x[0-9a-f]+", operand):
            return self._spread(int(operand, 16) >> 32 & _WORD)
        return self[_next_word(operand)]

    def _whole(self, operand: str) -> Values:
        if operand[0] == "-" and not operand.startswith("-0x"):
            return -self._whole(operand[1:])
        return self._upper(operand) << 32 | self[operand]

    def _wide_results(self, instruction: Instruction) -> dict[str, Values]:
        """Returns those of an instruction on 64-bit numbers, or on the upper halves of such."""
        opcode, modifiers = instruction.opcode.removeprefix("U"), instruction.modifiers
        first, sources = instruction.operands[0], instruction.sources
        values = [self[each] for each in sources]
        match opcode, values:
            case (("IADD3" | "IADD"), _) if modifiers == ("64",):
                total = reduce(operator.add, map(self._whole, sources))
                return {first: total, _next_word(first): total >> 32}
            case (("IADD3" | "IADD"), _) if modifiers == ("X",):
                return {first: reduce(operator.add, values)}
            case "IMAD", [a, b, c, carry] if modifiers == ("X",):
                return {first: a * b + c + carry}
            case "SHF", [a, shift, upper] if modifiers in (("R", "U64"), ("R", "S64")):
                return {first: np.ma.where(shift < 32, (upper << 32 | a) >> shift, self.unknown)}
            case "SHF", [a, shift, upper] if modifiers == ("L", "U64", "HI"):
                return {first: (upper << 32 | a) << shift >> 32}
            case "ISETP", [_, _, other] if "EX" not in modifiers:
                flipped = np.iinfo(np.int64).min * ("U64" in modifiers)  # orders them as unsigned
                holds = _COMPARISONS[modifiers[0]](
                    *(self._whole(each) ^ flipped for each in sources[:2])
                )
                return {first: _LOGIC[modifiers[-1]](holds * 1, other)}
            case "ISETP", [a, b, other, of_lower_halves]:
                holds = _COMPARISONS[modifiers[0]](
                    *(_number(each, "U32" not in modifiers) for each in (a, b))
                )
                return {
                    first: _LOGIC[modifiers[-2]](np.ma.where(a == b, of_lower_halves, holds), other)
                }
        return {}

    def _results(self, instruction: Instruction) -> dict[str, Values]:
        opcode, modifiers = instruction.opcode.removeprefix("U"), instruction.modifiers
        first, sources = instruction.operands[0], instruction.sources
        values = [self[each] for each in sources]
        number = partial(_number, is_signed="U32" not in modifiers)
        match opcode, values:
            case _, [value] if opcode in _MOVES:
                return {first: value, _next_word(first): self._upper(sources[0])}
            case (("IADD3" | "IADD" | "VIADD"), _) if not modifiers:
                # A negated register is added as its complement plus one, which decides the carry.
                terms = (
                    (self[each[1:]] ^ _WORD) + 1 if re.match("-[^0]", each) else self[each]
                    for each in sources
                )
                total = reduce(operator.add, terms)
                carries = instruction.operands[1 : instruction.result_count]
                return {first: total} | {
                    name: (total >> 32 > place) * 1 for place, name in enumerate(carries)
                }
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
            case "SGXT", [a, bits]:
                sign = 0 if "U32" in modifiers else 1 << bits >> 1
                return {first: (a & (1 << bits) - 1 ^ sign) - sign}
            case "VIADDMNMX", [a, b, c, is_least]:
                total = a + b & _WORD
                return {first: np.ma.where((number(total) < number(c)) == is_least, total, c)}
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
            case "HFMA2", [_, _, _, _] if sources[:2] == ("-RZ", "RZ"):  # it loads a constant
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
