"""Turns PC samples into rows of `kernel_lines`, while the modules and their sources still exist."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

from gputime.frameworks.whose_code import is_library_file
from gputime.profile.columns import Columns, records_of
from gputime.profile.database import usable_cores
from gputime.profile.writer import columns_from_records
from gputime.sass.instruction import Instruction
from gputime.sass.listing import INSTRUCTION_BYTES, Function, disassemble
from gputime.sass.precision import has_needless_doubles
from gputime.sass.registers import Launch, arguments_offset
from gputime.sass.threads import Behaviour, follow_launch, mildest
from gputime.sass.waits import Waits
from gputime.symbols.demangle import demangle

_LAUNCHES_FOLLOWED, _FUNCTIONS_READ, _LONGEST_TEXT = 3, 32, 200
_FUNCTIONS_KEPT, _FILES_KEPT = 128, 32
# Following a block takes a fraction of a millisecond for each instruction.
_MOST_INSTRUCTIONS_FOLLOWED, _LARGEST_BLOCK = 10_000, 1024


def kernel_lines(records: Columns, code_folder: Path | None, pid: int) -> Columns:
    """`code_folder` is where the collector put the modules. Without it, the rows have no lines."""
    rows = records_of(records)
    codes = _disassembled(rows, code_folder, pid) if code_folder else {}
    launches = lru_cache(None)(lambda symbol: _launches(code_folder, pid, symbol))
    samples: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for record in rows:
        symbol, reason = record["symbol"] or "", record["reason"] or ""
        row = {
            "start_ns": record["start_ns"],
            "end_ns": record["end_ns"],
            "reason": reason,
            "name": demangle(symbol),
        }
        if code := codes.get((record["module"], symbol)):
            row |= code.describe(symbol, record["offset"], reason, launches)
        elif record["module"] is not None:
            row["unit"] = "unread" if (record["module"], symbol) in codes else "skipped"
        samples[tuple(row.items())] += record["samples"]
    return columns_from_records(
        "kernel_lines", [dict(row, samples=count) for row, count in samples.items()]
    )


def _disassembled(
    rows: list[dict[str, Any]], folder: Path, pid: int
) -> dict[tuple[int, str], "KernelCode | None"]:
    """nvdisasm takes half a second to start, so only the functions with most samples are read."""
    samples: Counter[tuple[int, str]] = Counter()
    for row in (each for each in rows if each["module"] is not None):
        samples[row["module"], row["symbol"] or ""] += row["samples"]
    chosen = [key for key, _ in samples.most_common(_FUNCTIONS_READ)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        codes = pool.map(lambda key: _code(folder / f"{pid}-{key[0]}.cubin", key[1]), chosen)
        return dict(zip(chosen, codes, strict=True))


class KernelCode:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._causes = lru_cache(None)(Waits(function.code).causes)
        self._behaviours = lru_cache(1)(self._follow)
        self._has_needless_doubles = has_needless_doubles(function.code)

    def describe(
        self, symbol: str, offset: int, reason: str, launches: Callable[[str], list[Launch]]
    ) -> dict[str, Any]:
        code, start = self._function.code, self._function.starts.get(symbol, 0)
        if (stalled := start + offset // INSTRUCTION_BYTES) >= len(code):
            return {}
        behaviours = self._behaviours(self._latest(launches(self._function.symbol)))
        # Of several loads, the most wasteful is the last to arrive.
        place = max(
            self._causes(stalled, reason),
            key=lambda each: (each in behaviours and behaviours[each].excess) or 1,
        )
        (file, line), (stalled_file, stalled_line) = (
            _users_line(code[place]),
            _users_line(code[stalled]),
        )
        behaviour = behaviours.get(place)
        branch = (
            _users_line(code[behaviour.branch])
            if behaviour and behaviour.active_lanes < 1 and behaviour.branch is not None
            else (None, None)
        )
        return {
            "name": demangle(self._function.symbol),
            "file": file,
            "line": line,
            "text": _text(file, line) if file and line else None,
            "stalled_file": stalled_file,
            "stalled_line": stalled_line,
            "unit": "widened"
            if code[place].unit == "double" and self._has_needless_doubles
            else code[place].unit,
            "excess": behaviour and behaviour.excess,
            "active_lanes": behaviour and behaviour.active_lanes,
            "branch_line": branch[1] if branch[0] == file else None,
        }

    def _latest(self, launches: list[Launch]) -> frozenset[Launch]:
        """Modules can share a kernel's name, as those of Triton's autotuner do, so the arguments must fit."""
        size = self._function.constant_bytes - arguments_offset(self._function.chip)
        return frozenset(
            [each for each in launches if len(each.arguments) in (0, size)][-_LAUNCHES_FOLLOWED:]
        )

    def _follow(self, launches: frozenset[Launch]) -> dict[int, Behaviour]:
        code, chip = self._function.code, self._function.chip
        return mildest(
            follow_launch(code, each, chip)
            for each in launches
            if len(code) <= _MOST_INSTRUCTIONS_FOLLOWED
        )


@lru_cache(_FUNCTIONS_KEPT)
def _code(module: Path, symbol: str) -> KernelCode | None:
    function = disassemble(module, symbol)
    return KernelCode(function) if function else None


def _launches(folder: Path | None, pid: int, symbol: str) -> list[Launch]:
    """collector/counters/launch_arguments.cpp writes the file."""

    def read(path: Path) -> Iterator[Launch]:
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as lines:
            for line in (
                each for each in lines if each.startswith(f"{symbol} ") and each.endswith("\n")
            ):
                _, *shape, arguments = line[:-1].split(" ")
                sizes = tuple(map(int, shape))
                if 0 < prod(sizes[3:]) <= _LARGEST_BLOCK:
                    yield Launch(sizes[:3], sizes[3:], bytes.fromhex(arguments))

    return list(read(folder / f"{pid}.launches")) if folder else []


def _users_line(instruction: Instruction) -> tuple[str | None, int | None]:
    """If the whole kernel is a library's, as with torch.compile, that is its outermost line."""
    users = (each for each in instruction.lines if not is_library_file(each[0]))
    return next(users, instruction.lines[-1] if instruction.lines else (None, None))


def _text(file: str, line: int) -> str | None:
    return "".join(_source_lines(file)[line - 1 : line]).strip()[:_LONGEST_TEXT] or None


@lru_cache(_FILES_KEPT)
def _source_lines(file: str) -> list[str]:
    with suppress(OSError):
        if Path(file).is_file():
            return Path(file).read_text("utf-8-sig", "replace").split("\n")
    return []
