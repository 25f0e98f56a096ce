"""What the worker is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from gputime.counters.definitions import Metric
from gputime.errors import GputimeError
from gputime.system.probe import Answer, Probe

_TIME_LIMIT_S = 60  # starting the driver takes many seconds on a machine with many GPUs


class CounterAnswer(Answer, frozen=True):
    mistake: tuple[str, str] | None = None  # the user's: its cause and its fix


class Plan(CounterAnswer, frozen=True):
    metrics: tuple[Metric, ...] = ()
    dropped: tuple[str, ...] = ()
    runs: int = 1


class Entry(Struct, frozen=True):
    name: str
    kind: str
    unit: str | None
    description: str


class Catalogue(CounterAnswer, frozen=True):
    chip: str = ""
    entries: tuple[Entry, ...] = ()


_A = TypeVar("_A", bound=CounterAnswer)


def ask(
    kind: type[_A], environment: Mapping[str, str], question: str, cupti: Path, words: Sequence[str]
) -> _A:
    worker = ("-P", "-m", "gputime.counters.worker")
    answer = Probe(
        kind, environment, question, str(cupti), *words, script=worker, limit_s=_TIME_LIMIT_S
    ).answer()
    if answer.mistake:
        raise GputimeError(*answer.mistake)
    return answer
