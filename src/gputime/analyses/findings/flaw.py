"""What every rule's result has. Each rule adds its own figures in a subclass."""

from dataclasses import dataclass

from gputime.model.groups import Span
from gputime.model.source_lines import Place


@dataclass(frozen=True)
class Whereabouts:
    """The one or two costliest source lines of a flaw, and how much of its cost is at them."""

    lines: tuple[Place, ...] = ()
    is_most: bool = False  # at least nine tenths
    is_all: bool = False


@dataclass(frozen=True, kw_only=True)
class Flaw:
    process: int
    device: int | None
    at_stake_ns: int | None  # what the fix is estimated to save; None if it is not about time
    example: Span | None  # one real occurrence, which meets the rule's own condition
    where: Whereabouts = Whereabouts()
    steps: int | None = None  # over how many steps its figures are sums; None for the whole run
    step_after_fix_ns: tuple[int, int] | None = None  # the mean step, at best and at worst
    recurs: bool = False  # whether a flaw of the whole run goes on while the steps run
    framework: str | None = None  # that the program is written in, since each has fixes of its own
