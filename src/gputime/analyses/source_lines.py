"""Finds the line of the user's code in a stack."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gputime.profile.profile import Profile
from gputime.symbols import libraries
from gputime.units import file_name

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


class _Frame(NamedTuple):
    parent: int | None
    file: str | None
    line: int | None
    function: str | None
    module: str | None
    address: int | None


class SourceMap:
    """Folds the stacks of a profile down to the user's own lines."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._places: dict[tuple[int, int | None], Place | None] = {}

    def place(self, process: int, stack: int | None) -> Place | None:
        if (process, stack) not in self._places:
            self._places[process, stack] = self._find_place(process, stack)
        return self._places[process, stack]

    def path(self, process: int, stack: int) -> list[Place]:
        """The user's lines, from the outermost down to the stack's place."""
        innermost = self.place(process, stack)
        frames = self._outwards(process, stack)
        places = [Place(each.file, each.line, each.function) for each in frames if each.file]
        if not innermost:
            return []
        outer = places[places.index(innermost) + 1 :]
        return [
            *(each for each in reversed(outer) if not libraries.is_library_file(each.file)),
            innermost,
        ]

    def call_site(self, process: int, stack: int) -> Place | None:
        """Where a native stack left the user's code: a line, or an address if there are no lines."""
        for frame in self._outwards(process, stack):
            if frame.module and not libraries.is_library_module(frame.module):
                file = frame.file or f"{frame.module}+{frame.address or 0:#x}"
                return Place(file, frame.line, frame.function)
        return None

    def ns_by_place(self, process: int, ns_by_stack: Mapping[int, int]) -> Counter[Place]:
        ns_by_place: Counter[Place] = Counter()
        for stack, ns in ns_by_stack.items():
            if place := self.place(process, stack):
                ns_by_place[place] += ns
        return ns_by_place

    def calling_library(self, process: int, stack: int, is_driver_call: bool) -> str | None:
        """The library that made a call, or None if the user's code did. It takes a native stack."""
        for frame in self._outwards(process, stack):
            if not frame.module:
                break
            if is_driver_call and (
                "libcudart" in frame.module or _STATIC_RUNTIME.match(frame.function or "")
            ):
                return "libcudart"
            if not libraries.is_cuda_module(frame.module):
                is_library = libraries.is_library_module(frame.module)
                return file_name(frame.module).partition(".")[0] if is_library else None
        return None

    @cached_property
    def _frames(self) -> dict[tuple[int, int], _Frame]:
        if not self._profile.has("frames"):
            return {}
        rows = self._profile.rows(
            "SELECT process, stack, parent, file, line, function, module, address FROM frames"
        )
        frames = {(process, stack): _Frame(*frame) for process, stack, *frame in rows}
        # `python -c` has this name for its file too.
        for (process, stack), frame in frames.items():
            caller = frames.get((process, frame.parent)) if frame.file == "<string>" else None
            if caller and libraries.generates_code(caller.file or ""):
                frames[process, stack] = frame._replace(file="<generated>")
        return frames

    def _outwards(self, process: int, stack: int | None) -> Iterator[_Frame]:
        for _ in range(1000):  # a damaged table could hold a loop
            if stack is None or not (frame := self._frames.get((process, stack))):
                return
            yield frame
            stack = frame.parent

    def _find_place(self, process: int, stack: int | None) -> Place | None:
        """The innermost line of the user's; in an installed program, of anything but a framework."""
        fallback, stub = None, ""
        for frame in self._outwards(process, stack):
            function = frame.function or ""
            if _NVCC_STUB.search(function) or (frame.file or "").endswith(".stub.c"):
                stub += function
                continue
            name = re.sub(r"[<(].*", "", function).rpartition(" ")[2].rpartition("::")[2]
            is_wrapper, stub = f"{len(name)}{name}" in stub, ""
            if not frame.file or is_wrapper:
                continue
            if not libraries.is_library_file(frame.file):
                return Place(frame.file, frame.line, frame.function)
            if not (fallback or frame.module or libraries.is_framework_file(frame.file)):
                fallback = Place(frame.file, frame.line, frame.function)
        return fallback
