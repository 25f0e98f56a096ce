"""Finds the line of the user's code in a stack."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gputime.frameworks import whose_code
from gputime.frameworks.known import is_autotuner
from gputime.model.frames import Frame, Frames
from gputime.profile.profile import Profile
from gputime.units import file_name

DEEPEST = 1000  # a damaged table could hold a loop
# nvcc turns `kernel<<<>>>()` into a call of a function that has the kernel's name and line.
_NVCC_STUB = re.compile(r"__(wrapper__)?device_stub_")
_STATIC_RUNTIME = re.compile(r"(libcudart_static|cudart::|_*cuda[A-Z])")


@dataclass(frozen=True)
class Place:
    file: str
    line: int | None
    function: str | None

    def __str__(self) -> str:
        return file_name(self.file) + (f":{self.line}" if self.line else "")


class SourceMap:
    """Folds the stacks of a profile down to the user's own lines."""

    def __init__(self, profile: Profile) -> None:
        self.frames = Frames(profile)
        self._places: dict[tuple[int, int | None], Place | None] = {}

    def place(self, process: int, stack: int | None) -> Place | None:
        """Returns the innermost line of the user's code in the stack.

        If the stack has only library code, as when the program is an installed package, it returns
        the innermost line that is outside any framework.
        """
        if (process, stack) not in self._places:
            self._places[process, stack] = self._find_place(process, stack)
        return self._places[process, stack]

    def path(self, process: int, stack: int) -> list[Place]:
        """Returns the user's lines, from the outermost down to the stack's place."""
        if not (innermost := self.place(process, stack)):
            return []
        frames = self._outwards(process, stack)
        places = [Place(each.file, each.line, each.function) for each in frames if each.file]
        outer = places[places.index(innermost) + 1 :]
        return [
            *(each for each in reversed(outer) if not whose_code.is_library_file(each.file)),
            innermost,
        ]

    def call_site(self, process: int, stack: int) -> Place | None:
        """Returns where a native stack left the user's code: a line, or an address if there are no lines."""
        for frame in self._outwards(process, stack):
            if frame.module and not whose_code.is_library_module(frame.module):
                file = frame.file or f"{frame.module}+{frame.address or 0:#x}"
                return Place(file, frame.line, frame.function)
        return None

    def calling_library(self, process: int, stack: int, is_driver_call: bool) -> str | None:
        """Returns the library that made a call, or None if the user's code did. It needs a native stack."""
        for frame in self._outwards(process, stack):
            if not frame.module:
                break
            if is_driver_call and (
                "libcudart" in frame.module or _STATIC_RUNTIME.match(frame.function or "")
            ):
                return "libcudart"
            if not whose_code.is_cuda_module(frame.module):
                is_library = whose_code.is_library_module(frame.module)
                return file_name(frame.module).partition(".")[0] if is_library else None
        return None

    def autotuner_stacks(self, process: int) -> list[int]:
        """Returns the stacks that pass through an autotuner, whose calls are therefore trial runs."""
        frames = self.frames.of(process)
        found = [
            stack for stack, frame in frames.items() if is_autotuner(frame.file, frame.function)
        ]
        children = defaultdict(list)
        for stack, frame in frames.items() if found else ():
            children[frame.parent].append(stack)
        for stack in found:  # which grows as it is walked
            found += children.pop(stack, [])
        return found

    def _outwards(self, process: int, stack: int | None) -> Iterator[Frame]:
        """Yields the frames from the innermost, with the model's lines in place of compiled code."""
        frames, has_met_compiled_code = self.frames.of(process), False
        for _ in range(DEEPEST):
            if stack is None or not (frame := frames.get(stack)):
                return
            if (lines := self.frames.model_lines(process, frame)) is None:
                yield frame
            elif not has_met_compiled_code:  # any further out is the forward pass's first kernel
                has_met_compiled_code = True
                yield from (each.frame for each in reversed(lines))
            stack = frame.parent

    def _find_place(self, process: int, stack: int | None) -> Place | None:
        fallback, stub = None, ""
        for frame in self._outwards(process, stack):
            function = frame.function or ""
            if _is_nvcc_stub(frame.file, function):
                stub += function
                continue
            is_wrapper, stub = stub and _mangled_stem(function) in stub, ""
            if not frame.file or is_wrapper:
                continue
            if not whose_code.is_library_file(frame.file):
                return Place(frame.file, frame.line, frame.function)
            if not (fallback or frame.module or whose_code.is_framework_file(frame.file)):
                fallback = Place(frame.file, frame.line, frame.function)
        return fallback


@cache
def _is_nvcc_stub(file: str | None, function: str) -> bool:
    return bool(_NVCC_STUB.search(function)) or (file or "").endswith(".stub.c")


def _mangled_stem(function: str) -> str:
    """Returns `5scale` for `void ns::scale<float>(float*)`, as it appears in a mangled name."""
    name = re.sub(r"[<(].*", "", function).rpartition(" ")[2].rpartition("::")[2]
    return f"{len(name)}{name}"
