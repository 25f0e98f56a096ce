"""One instruction of SASS, the machine code of NVIDIA's GPUs, as nvdisasm prints it for Volta and later."""

import re
from dataclasses import dataclass
from functools import cached_property

_UNITS = {
    opcode: unit
    for unit, opcodes in {
        "global": "LDG STG LD ST LDGSTS",
        "atomic": "ATOMG ATOM RED REDG",
        "local": "LDL STL",
        "shared": "LDS STS LDSM STSM ATOMS",
        "texture": "TEX TLD TLD4 TXD SULD SUST",
        "constant": "LDC LDCU",
        "double": "DADD DMUL DFMA DSETP DMNMX",
        "special": "MUFU F2F F2I I2F FRND POPC FLO BREV",
        "warp": "SHFL S2R S2UR MATCH REDUX",
    }.items()
    for opcode in opcodes.split()
}
_WRITE_NO_REGISTER = re.compile(r"\w*SETP2?|U?PLOP3|FCHK|R2P")
_WRITE_NOTHING = re.compile(
    r"BRA|BRX|JMP|CALL|RET|EXIT|BAR|WARPSYNC|NANOSLEEP|ST[GLS]?|STSM|REDG?|LDGSTS"
)
_PREDICATE, _REGISTER = re.compile(r"!?U?P[\dT]"), re.compile(r"\b(U?[RP])(\d+)\b")
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "128": 16, "256": 32}


@dataclass(frozen=True)
class Instruction:
    guard: str | None  # such as "!P0"
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]
    target: int | None = None  # the place in the function to which it branches
    lines: tuple[tuple[str, int], ...] = ()  # from the innermost inlined function outwards

    @cached_property
    def unit(self) -> str | None:
        """Returns the memory or the slow arithmetic that it uses."""
        if _UNITS.get(self.opcode) == "special" and any(
            "64" in each and each[0] not in "SU" for each in self.modifiers
        ):
            return "double"
        return _UNITS.get(self.opcode)

    @property
    def bytes(self) -> int:
        """Returns how much each thread loads or stores."""
        return next((_BYTES[each] for each in self.modifiers if each in _BYTES), 4)

    @cached_property
    def result_count(self) -> int:
        """The results come first: at most one register, and the predicates around it."""
        if _WRITE_NOTHING.fullmatch(self.opcode):
            return 0
        if _WRITE_NO_REGISTER.fullmatch(self.opcode):
            return 1 if self.opcode in ("FCHK", "R2P") else 2
        others = [
            place for place, each in enumerate(self.operands) if not _PREDICATE.fullmatch(each)
        ]
        return others[1] if len(others) > 1 else min(2, len(self.operands))

    @property
    def sources(self) -> tuple[str, ...]:
        return self.operands[self.result_count :]

    @cached_property
    def writes(self) -> frozenset[str]:
        if self.opcode == "R2P":
            return frozenset(f"P{each}" for each in range(7))
        is_pair = self.opcode in ("DADD", "DMUL", "DFMA", "CS2R") or "WIDE" in self.modifiers
        words = 2 if is_pair and "32" not in self.modifiers else max(1, self.bytes // 4)
        if self.opcode in ("F2F", "F2I"):  # the result's type comes first, and F2I omits S32
            wide = ("F64",) if self.opcode == "F2F" else ("S64", "U64")
            words = 2 if "".join(self.modifiers[:1]) in wide else 1
        if self.opcode == "LDSM":
            words = int(self.modifiers[-1]) if self.modifiers[-1] in ("2", "4") else 1
        return frozenset(
            f"{kind}{int(number) + word}"
            for kind, number in _REGISTER.findall(" ".join(self.operands[: self.result_count]))
            for word in range(1 if "P" in kind else words)
        )

    @cached_property
    def reads(self) -> frozenset[str]:
        """Of a wide operand, only the first register is named, unless it is the data of a store."""
        found = _REGISTER.findall(" ".join((*self.sources, self.guard or "")))
        stored = _REGISTER.findall(self.operands[-1]) if self.opcode.startswith("ST") else []
        rest = (
            f"{kind}{int(number) + word}"
            for kind, number in stored
            for word in range(self.bytes // 4)
        )
        return frozenset((*map("".join, found), *rest))

    @property
    def address_terms(self) -> list[str]:
        """Returns the parts of `[R2.64+0x10]`. A copy to shared memory names its global address last."""
        return str(re.findall(r"\[([^]]+)\]", " ".join(self.operands))[-1]).split("+")

    @property
    def address_registers(self) -> frozenset[str]:
        return frozenset(each.partition(".")[0] for each in self.address_terms)

    @property
    def is_conditional(self) -> bool:
        return bool(self.guard) or (self.target is not None and len(self.operands) > 1)

    @property
    def goes_on(self) -> bool:
        """Returns whether the next instruction can follow it."""
        return self.is_conditional or self.opcode not in ("BRA", "EXIT", "RET", "BRX")


def parse_instruction(text: str) -> Instruction:
    words = (
        text.replace(".reuse", "").strip(" ;").split(maxsplit=2 if text.lstrip()[0] == "@" else 1)
    )
    guard = words.pop(0)[1:] if words[0][0] == "@" else None
    opcode, *modifiers = words[0].split(".")
    operands = tuple(each.strip() for each in words[1].split(",")) if words[1:] else ()
    return Instruction(guard, opcode, tuple(modifiers), operands)
