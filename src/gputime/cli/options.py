"""Option types that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from gputime.errors import GputimeError
from gputime.units import parse_duration, parse_size, parse_steps, parse_typed_time

PATH = click.Path(path_type=Path, readable=False)


class Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in the newest Click
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> object:
        try:
            return value if isinstance(value, int) else self._parse(str(value))
        except GputimeError as error:
            self.fail(str(error), param, ctx)


class Count(Parsed):
    """Unlike Click's IntRange, it keeps its limits out of --help."""

    def __init__(self, what: str = "count", least: int = 0, most: int = 2**62) -> None:
        def parse(text: str) -> int:
            with suppress(ValueError):
                if least <= int(text) <= most:
                    return int(text)
            raise GputimeError(
                f"{text!r} is not a {what}.", f"Give a whole number, from {least} on."
            )

        super().__init__("integer", parse)


ASPECTS = ("layer", "operator", "line", "phase", "kind")
TIME = Parsed("time", parse_duration)
MOMENT = Parsed("time", parse_typed_time)  # for a time that the report repeats
SIZE = Parsed("size", parse_size)
STEPS = Parsed("steps", parse_steps)


def complete_file(_: click.Context, __: click.Parameter, word: str) -> list[CompletionItem]:
    return [CompletionItem(word, type="file")]


def format_option(*formats: str) -> Callable[[Callable[..., object]], Callable[..., object]]:
    return click.option("--format", "format_", type=click.Choice(formats), default=formats[0])
