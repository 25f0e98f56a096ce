"""The list of frameworks, and the questions that are asked of them all."""

import re
from collections.abc import Iterable
from functools import cache

from gputime.frameworks import (
    communication,
    cupy,
    python_libraries,
    pytorch,
    triton,
    vendor_libraries,
    xla,
)
from gputime.frameworks.framework import ChoreFrames, Framework

FRAMEWORKS: tuple[Framework, ...] = tuple(
    module.FRAMEWORK
    for module in (communication, pytorch, triton, xla, cupy, vendor_libraries, python_libraries)
)
OPENACC = "OpenACC"


def any_of(patterns: Iterable[str | None]) -> str:
    """Returns a regular expression that matches what any of these does. None matches nothing."""
    return "|".join(f"(?:{each})" for each in patterns if each) or "(?!)"


_CODE_RUNNER = any_of(each.code_runners for each in FRAMEWORKS)
_AUTOTUNER_FRAME = any_of(each.autotuner_frames for each in FRAMEWORKS)


@cache
def runs_generated_code(path: str) -> bool:
    return bool(re.search(_CODE_RUNNER, path))


@cache
def is_autotuner(path: str | None, function: str | None) -> bool:
    return bool(re.search(_AUTOTUNER_FRAME, f"{path or ''}:{function or ''}"))


@cache
def chore_begun_by(path: str | None, function: str | None) -> ChoreFrames | None:
    frame = f"{path or ''}:{function or ''}"
    chores = (chore for each in FRAMEWORKS for chore in each.chores)
    return next((each for each in chores if re.search(each.frames, frame)), None)


def framework_of(kernel_names: Iterable[str]) -> str | None:
    """Returns the framework that launched these kernels. Each of those has a caching allocator."""
    names = list(kernel_names)
    for framework in FRAMEWORKS:
        if (pattern := framework.telltale_kernels) and any(
            re.search(pattern, each) for each in names
        ):
            return framework.name
    return None
