"""Reads stack frames, and maps the lines that torch.compile generated back to the user's source lines."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from gputime.frameworks.known import runs_generated_code
from gputime.profile.profile import Profile


class Frame(NamedTuple):
    parent: int | None
    file: str | None
    line: int | None
    function: str | None  # or the name of a layer's class, an autograd node or a range
    module: str | None = None
    address: int | None = None
    kind: str | None = None  # None for code
    instance: int | None = None
    domain: str | None = None


class ModelLine(NamedTuple):
    frame: Frame
    called_attribute: str | None


class Frames:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def of(self, process: int) -> dict[int, Frame]:
        """Returns the process's frames by stack."""
        return self._frames.get(process, {})

    def model_lines(self, process: int, frame: Frame) -> list[ModelLine] | None:
        """Returns the lines, outermost first, that this frame was compiled from. For other code, None."""
        if not (found := self._generated.get((process, frame.file))):
            return None
        numbers, lines = found
        place = bisect_right(numbers, frame.line or 0)
        return lines[place - 1] if place else []

    @cached_property
    def _frames(self) -> dict[int, dict[int, Frame]]:
        frames: defaultdict[int, dict[int, Frame]] = defaultdict(dict)
        if not self._profile.has("frames"):
            return frames
        for process, stack, *fields in self._profile.rows(
            f"""SELECT process, stack, {", ".join(Frame._fields)} FROM {self._profile.collected("frames")}
                WHERE stack NOT NULL"""
        ):
            frames[process][stack] = Frame(*fields)
        # Generated code has the same file name as the user's own under `python -c`.
        for own in frames.values():
            for stack, frame in own.items():
                if frame.file == "<string>" and frame.parent in own:
                    caller = own[frame.parent or 0]
                    if runs_generated_code(caller.file or ""):
                        own[stack] = frame._replace(file="<generated>")
        return frames

    @cached_property
    def _generated(self) -> dict[tuple[int, str | None], tuple[list[int], list[list[ModelLine]]]]:
        """Returns, for each generated file, where each stretch of it begins and what that came from."""
        files: dict[tuple[int, str | None], tuple[list[int], list[list[ModelLine]]]] = {}
        if not self._profile.has("generated_lines"):
            return files
        for (
            process,
            generated_file,
            number,
            _,
            file,
            line,
            function,
            attribute,
        ) in self._profile.rows(
            """SELECT DISTINCT process, generated_file, generated_line, depth, file, line, function, called_attribute
               FROM generated_lines WHERE generated_file NOT NULL AND generated_line NOT NULL ORDER BY ALL"""
        ):
            numbers, lines = files.setdefault((process, generated_file), ([], []))
            if numbers[-1:] != [number]:
                numbers.append(number)
                lines.append([])
            if file:
                lines[-1].append(ModelLine(Frame(None, file, line, function), attribute))
        return files
