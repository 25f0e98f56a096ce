from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputime.profile.metadata import RecordingOptions


@dataclass(frozen=True)
class Request:
    """What the user asked to have recorded, and where."""

    command: Sequence[str]
    options: RecordingOptions = field(default_factory=RecordingOptions)
    output: Path | None = None
    force: bool = False
    cupti: Path | None = None
    is_private: bool = False  # no other rank will join this output
