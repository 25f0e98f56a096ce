"""Disassembles one function of a module with NVIDIA's nvdisasm."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from gputime.sass.instruction import Instruction, parse_instruction

INSTRUCTION_BYTES = 16
_TIME_LIMIT_S = 60
_LINE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_CODE, _LABEL = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(.+;)"), re.compile(r"(\S+):")


@dataclass(frozen=True)
class Function:
    """A kernel, followed by the subroutines that share its section."""

    symbol: str
    code: list[Instruction]
    chip: int  # such as 90
    constant_bytes: int  # in bank 0, which ends with the arguments
    starts: dict[str, int]  # the place in `code` of each symbol


def find_nvdisasm() -> list[str]:
    """CUDA 13's, which comes with gputime, no longer reads Volta's code. An older one may be on PATH."""
    folders = (*(str(Path(each, "nvidia/cu13/bin")) for each in sys.path), None)
    return list(filter(None, (shutil.which("nvdisasm", path=each) for each in folders)))


def disassemble(module: Path, symbol: str) -> Function | None:
    with suppress(OSError, ELFError), module.open("rb") as file:
        elf = ELFFile(file)
        table = elf.get_section_by_name(".symtab")
        symbols = list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
        for number, each in enumerate(symbols):
            if each.name == symbol and isinstance(each["st_shndx"], int):
                owner = elf.get_section(each["st_shndx"]).name.removeprefix(".text.")
                constants = elf.get_section_by_name(f".nv.constant0.{owner}")
                for text in _listings(module, number):
                    chip = re.search(r"(?:\.target\s+sm_|EF_CUDA_SM)(\d+)", text)
                    code, starts = parse_listing(text)
                    size = constants["sh_size"] if constants else 0
                    return Function(owner, code, int(chip[1]) if chip else 0, size, starts)
    return None


def _listings(module: Path, symbol_number: int) -> Iterator[str]:
    for program in find_nvdisasm():
        with suppress(OSError, subprocess.SubprocessError):
            yield subprocess.run(
                [program, "-c", "-gi", "-fun", str(symbol_number), module],
                capture_output=True, check=True, timeout=_TIME_LIMIT_S, encoding="utf-8", errors="replace",
            ).stdout  # fmt: skip


def parse_listing(text: str) -> tuple[list[Instruction], dict[str, int]]:
    """Returns the instructions, and the place of each label."""
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    lines: tuple[tuple[str, int], ...] = ()
    are_lines_used = True
    for row in text.splitlines():
        if found := _LINE.match(row):
            lines = (*(() if are_lines_used else lines), (found[1], int(found[2])))
            are_lines_used = False
        elif found := _CODE.match(row):
            code.append(replace(parse_instruction(found[1]), lines=lines))
            are_lines_used = True
        elif found := _LABEL.fullmatch(row):
            labels[found[1]] = len(code)
            if found[1].startswith("$"):  # the compiler's own subroutines have no lines
                lines = ()
    for place, each in enumerate(code):
        if each.opcode in ("BRA", "CALL"):
            code[place] = replace(each, target=labels.get(each.operands[-1].strip("`()")))
    return _with_callers_lines(code), labels


def _with_callers_lines(code: list[Instruction]) -> list[Instruction]:
    """A subroutine with no lines, such as that for a division, gets those of its first call."""
    callers = {each.target: each.lines for each in reversed(code) if each.opcode == "CALL"}
    lines: tuple[tuple[str, int], ...] = ()
    return [
        each if each.lines else replace(each, lines=(lines := callers.get(place, lines)))
        for place, each in enumerate(code)
    ]
