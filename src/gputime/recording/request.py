from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gputime.profile.metadata import RecordingOptions

if TYPE_CHECKING:
    from gputime.profile.parts import Part


class PartListener(Protocol):
    """Is told of each part that the launcher has converted, in order, on the launcher's background thread."""

    def part_added(self, part: "Part", is_last: bool) -> None: ...

    def close(self) -> None:
        """Is called after the last part. The launcher waits for it to return."""


@dataclass(frozen=True)
class Request:
    """What the user asked to have recorded, and where."""

    command: Sequence[str]
    options: RecordingOptions = field(default_factory=RecordingOptions)
    output: Path | None = None
    force: bool = False
    cupti: Path | None = None
    is_private: bool = False  # no other rank will join this output
    warn: Callable[[str], None] = lambda message: None  # is called before the program starts
    # Is called with the profile's folder and the launcher's id, once the program is running.
    listener: Callable[[Path, str], PartListener] | None = None
