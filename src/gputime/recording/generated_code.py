"""Turns torch.compile's tracebacks into rows, while the model's source files still exist."""

import ast
import re
import tokenize
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from gputime.profile.columns import Columns, records_of
from gputime.profile.writer import columns_from_records

_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9}), in (.+)\n(?:    (.*))?', re.MULTILINE)
_CALLED_ATTRIBUTE = re.compile(r"\bself\.(\w+)\(")
_ONLY_A_CALL = re.compile(r"(return |[\w, ]+= *)?self\.\w+\([\w, =]*\)\s*(#.*)?")


def model_lines(records: Columns, may_read_sources: bool) -> Columns:
    """Returns a row of the table `generated_lines` for each frame of each record's traceback."""
    # A node that generates no code shares its line with the next one, to which the line belongs.
    tracebacks = {
        (each["generated_file"], each["generated_line"]): each["traceback"]
        for each in records_of(records)
    }
    rows = [
        {"generated_file": file, "generated_line": line} | frame
        for (file, line), traceback in tracebacks.items()
        # A line with no traceback still ends the stretch of the line before it.
        for frame in list(_frames(traceback or "", may_read_sources)) or [{"depth": 0}]
    ]
    return columns_from_records("generated_lines", rows)


def _frames(traceback: str, may_read_sources: bool) -> Iterator[dict[str, Any]]:
    frames = _FRAME.findall(traceback)
    for depth, (file, line, function, code) in enumerate(frames):
        owner = _class_at(file, int(line)) if may_read_sources else None
        # The innermost line may do more than call a layer, and the kernel may be for that.
        is_a_call = depth + 1 < len(frames) or _ONLY_A_CALL.fullmatch(code.strip())
        called = set(_CALLED_ATTRIBUTE.findall(code)) if is_a_call else set()
        yield {
            "depth": depth,
            "file": file.replace("\\", "/"),
            "line": int(line),
            "function": f"{owner}.{function}" if owner else function,
            "called_attribute": called.pop() if len(called) == 1 else None,
        }


def _class_at(file: str, line: int) -> str | None:
    around = [(first, name) for first, last, name in _classes(file) if first <= line <= last]
    return max(around)[1] if around else None


@lru_cache(maxsize=256)
def _classes(file: str) -> list[tuple[int, int, str]]:
    """Returns the first line, the last line and the name of each class in a Python file."""
    try:
        if not Path(file).is_file():
            return []
        with tokenize.open(file) as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    return [(each.lineno, each.end_lineno or each.lineno, each.name) for each in classes]
