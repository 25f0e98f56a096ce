"""Tells a kernel that works on doubles from one that only passes through them."""

from collections.abc import Sequence

from gputime.sass.instruction import Instruction

_MEMORY = ("global", "atomic", "shared", "local")
_MOVES = ("MOV", "UMOV", "R2UR", "SEL", "FSEL", "SHFL")


def has_needless_doubles(code: Sequence[Instruction]) -> bool:
    """Returns whether it converts other numbers to doubles, while no double is an argument or goes through memory."""
    computed: set[str] = set()  # the registers that hold the result of arithmetic on doubles
    # Those that hold something of 64 bits or more from memory or the arguments.
    given: set[str] = set()
    tables: set[str] = set()  # those that point at the math library's coefficients
    converts = False
    for each in code:
        is_move = (
            each.opcode in _MOVES
            or "MOV" in each.modifiers
            or (each.opcode == "IMAD" and each.sources[:1] == ("RZ",))
        )
        names = " ".join(each.sources)
        is_conversion = each.opcode in ("F2F", "I2F") and each.modifiers[:1] == ("F64",)
        # sinf and cosf convert 64-bit integers for huge arguments.
        converts |= is_conversion and not {"S64", "U64"} & set(each.modifiers)
        if (
            each.unit == "double"
            and not is_conversion
            and (each.reads & given or "c[0x0]" in names)
        ):
            return False
        if (
            each.unit in _MEMORY
            and each.bytes >= 8
            and (each.reads & computed or "F64" in each.modifiers)
        ):
            return False
        is_table = "CONSTANT" in each.modifiers and each.reads & tables
        is_wide_load = each.unit in _MEMORY and each.bytes >= 8 and not is_table
        is_argument = "c[0x0]" in names and (is_move or each.opcode in ("LDC", "LDCU", "ULDC"))
        for held, holds in (
            (computed, _gives_a_double(each) or (is_move and each.reads & computed)),
            (given, is_wide_load or is_argument or (is_move and each.reads & given)),
            (tables, each.unit not in _MEMORY and ("c[0x4]" in names or each.reads & tables)),
        ):
            (held.update if holds else held.difference_update)(each.writes)
    return converts


def _gives_a_double(instruction: Instruction) -> bool:
    return (
        instruction.unit == "double"
        and instruction.opcode not in ("F2I", "DSETP")
        and len(instruction.writes) == 2
    )
