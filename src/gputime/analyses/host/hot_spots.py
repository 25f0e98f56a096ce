"""Finds the line and the function in which most of some samples lie."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from gputime.frameworks import whose_code
from gputime.model.frames import Frame
from gputime.model.host_samples import Samples
from gputime.model.source_lines import Place
from gputime.model.stack_paths import StackPaths, is_users, place_of
from gputime.symbols.spelling import without_signature
from gputime.units import file_name

_MOST = 0.5
# Wrappers, comprehensions and private helpers say less than the function around them.
_UNTELLING = re.compile(
    r"(^|\.)(<[^.]*|_[^._][^.]*|__call__|wrapper|wrapped|inner|(decorate|reraise)_\w+)$"
)

_T = TypeVar("_T")


class Share(NamedTuple):
    name: str
    ns: int


class HotSpot(NamedTuple):
    line: Place | None = (
        None  # the innermost line of the user's that holds at least half of the time
    )
    function: str | None = (
        None  # that this line mostly calls; None if the line itself does the work
    )


def function_name(frame: Frame) -> str:
    """Returns `decode` for the user's function, and `Image.resize (PIL)` for a library's."""
    if frame.module and not frame.function:
        return file_name(frame.module)
    name = without_signature(frame.function or "").replace(".<locals>", "")
    package = whose_code.package_of(frame.file or "")
    return f"{name} ({package})" if package else name


def hot_spot(
    samples: Samples, stacks: StackPaths, below: Callable[[Frame], object] = lambda _: False
) -> HotSpot:
    """Looks only at the frames inside the innermost one for which `below` is true."""
    paths = [
        (_inside(stacks.path(stack), below), ns) for stack, ns in samples.ns_by_stack().items()
    ]
    enough_ns = _MOST * samples.total_ns
    line = _deepest_common(((_user_lines(path), ns) for path, ns in paths), enough_ns)
    if not line:
        names = (
            ([function_name(each) for each in path if is_telling(each)], ns) for path, ns in paths
        )
        return HotSpot(None, _deepest_common(names, enough_ns))
    called: Counter[str | None] = Counter()
    for path, ns in paths:
        if inner := _from_line(path, line):
            called[next((function_name(each) for each in inner[1:] if is_telling(each)), None)] += (
                ns
            )
    function, ns = called.most_common(1)[0]
    return HotSpot(line, function if ns >= _MOST * called.total() else None)


def costliest_functions(samples: Samples, stacks: StackPaths) -> list[Share]:
    """Returns each function's own time, which includes that of its private helpers and of native code."""
    own: Counter[str] = Counter()
    for stack, ns in samples.ns_by_stack().items():
        if path := stacks.path(stack):
            frame = next(filter(is_telling, reversed(path)), path[-1])
            own[str(place_of(frame)) if frame.function == "<module>" else function_name(frame)] += (
                ns
            )
    return [Share(*each) for each in own.most_common()]


def is_telling(frame: Frame) -> bool:
    if is_users(frame):
        return frame.function == "<module>" or not (frame.function or "").endswith(">")
    return not _UNTELLING.search(frame.function or "")


def _inside(path: list[Frame], is_edge: Callable[[Frame], object]) -> list[Frame]:
    edges = [place for place, frame in enumerate(path) if is_edge(frame)]
    return path[edges[-1] + 1 :] if edges else path


def _user_lines(path: list[Frame]) -> list[Place]:
    return [place_of(each) for each in path if is_users(each)]


def _from_line(path: list[Frame], line: Place) -> list[Frame]:
    places = [
        place
        for place, each in enumerate(path)
        if each.line == line.line and place_of(each) == line
    ]
    return path[places[-1] :] if places else []


def _deepest_common(paths: Iterable[tuple[Sequence[_T], int]], enough_ns: float) -> _T | None:
    """Returns the element, of those on paths with enough time, that lies deepest on average."""
    totals: Counter[_T] = Counter()
    depths: Counter[_T] = Counter()
    for path, ns in paths:
        for element, depth in {each: depth for depth, each in enumerate(path)}.items():
            totals[element] += ns
            depths[element] += depth * ns
    common = (each for each, ns in totals.items() if ns >= enough_ns)
    return max(common, key=lambda each: depths[each] / totals[each], default=None)
