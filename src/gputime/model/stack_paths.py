"""Turns the stacks of one process into lists of frames, and says which chore each belongs to."""

from collections.abc import Mapping
from typing import NamedTuple

from gputime.frameworks import whose_code
from gputime.frameworks.framework import Chore
from gputime.frameworks.known import chore_begun_by
from gputime.model.frames import Frame
from gputime.model.source_lines import DEEPEST, Place


class ChoreCall(NamedTuple):
    chore: Chore
    name: str  # for an import, the package
    line: Place | None  # of the user's code that began it


class _Context(NamedTuple):
    line: Place | None = None
    call: ChoreCall | None = None


def is_users(frame: Frame) -> bool:
    return bool(frame.file) and not whose_code.is_library_file(frame.file)


def place_of(frame: Frame) -> Place:
    return Place(frame.file or "", frame.line, frame.function)


class StackPaths:
    def __init__(self, frames: Mapping[int, Frame]) -> None:
        self._frames = frames
        self._contexts: dict[int, _Context] = {}

    def path(self, stack: int | None) -> list[Frame]:
        """Returns the frames, outermost first."""
        path: list[Frame] = []
        while stack is not None and (frame := self._frames.get(stack)) and len(path) < DEEPEST:
            path.append(frame)
            stack = frame.parent
        return path[::-1]

    def line(self, stack: int) -> Place | None:
        """Returns the innermost line of the user's code."""
        return self._context(stack).line

    def chore(self, stack: int) -> ChoreCall | None:
        """Returns the outermost chore, since an import during a compilation is part of compiling."""
        return self._context(stack).call

    def _context(self, stack: int | None) -> _Context:
        unknown: list[int] = []
        while stack is not None and stack not in self._contexts and stack in self._frames:
            if len(unknown) == DEEPEST:
                break
            unknown.append(stack)
            stack = self._frames[stack].parent
        context = _Context() if stack is None else self._contexts.get(stack, _Context())
        for each in reversed(unknown):
            context = self._contexts[each] = _enter(context, self._frames[each])
        return context


def _enter(outer: _Context, frame: Frame) -> _Context:
    call = outer.call
    is_importing = call and call.chore == Chore.IMPORTING
    if is_users(frame):  # a program may do all of its work while its own module is imported
        return _Context(place_of(frame), None if is_importing else call)
    if call and is_importing and not call.name and frame.function == "<module>":
        return outer._replace(
            call=call._replace(name=whose_code.package_of(frame.file or "") or "")
        )
    if not call and (begun := chore_begun_by(frame.file, frame.function)):
        name = "" if begun.chore == Chore.IMPORTING else begun.name
        return outer._replace(call=ChoreCall(begun.chore, name, outer.line))
    return outer
