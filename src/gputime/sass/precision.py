"""Tells a kernel that works on doubles from one that only passes through them."""

from collections.abc import Sequence

from gputime.sass.instruction import Instruction

_MEMORY = ("global", "atomic")


def has_needless_doubles(code: Sequence[Instruction]) -> bool:
    """Returns whether it converts other numbers to doubles, while no double goes to or from global memory."""
    writers: dict[str, Instruction] = {}
    converts = False
    for each in code:
        inputs = [writers[name] for name in each.reads if name in writers]
        if each.opcode in ("F2F", "I2F") and each.modifiers[:1] == ("F64",):
            converts = True
        elif each.unit == "double":
            if any(writer.unit in _MEMORY and writer.bytes >= 8 for writer in inputs):
                return False
        elif each.unit in _MEMORY and any(map(_gives_a_double, inputs)):
            return False
        writers |= dict.fromkeys(each.writes, each)
    return converts


def _gives_a_double(instruction: Instruction) -> bool:
    return (
        instruction.unit == "double"
        and instruction.opcode not in ("F2I", "DSETP")
        and len(instruction.writes) == 2
    )
