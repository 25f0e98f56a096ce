"""The JSON files of a profile."""

import json
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from gputime.profile.renaming import replace_file

FORMAT_VERSION = 1
RECORDING = "gputime recording"
_MAX_JSON_BYTES = 16 << 20
_LONGEST_SEGMENT_NS = 60 * 10**9
_T = TypeVar("_T")

Integer = Annotated[int, Meta(ge=-(2**62), le=2**62)]  # these files may come from anyone


class Problem(Struct, frozen=True):
    id: str
    message: str
    fix: str


class Manifest(Struct, frozen=True):
    format_version: int
    created_by: str
    job: str
    origin_unix_ns: Integer | None
    source: str = RECORDING
    # What was found when this profile was imported or exported.
    problems: list[Problem] = []
    notes: list[Problem] = []
    # Set in an excerpt of a longer profile.
    from_ns: Integer | None = None
    to_ns: Integer | None = None
    allocation: str | None = None  # the scheduler's job, in which many programs may run in turn

    @property
    def is_excerpt(self) -> bool:
        return self.from_ns is not None or self.to_ns is not None


class RecordingOptions(Struct, frozen=True):
    calls: str = "default"
    stacks: str = "python"
    paused: bool = False
    delay_ns: Integer = 0
    duration_ns: Integer = 0
    range: str = ""
    range_skip: int = 0
    range_count: int = 0
    max_bytes: int = 0
    metrics: tuple[str, ...] = ()
    metrics_by: str = "kernel"
    metrics_kernel: str = ""  # an extended regular expression
    metrics_first: Integer = 0  # each kernel's launches count from 1
    metrics_last: Integer = 0
    rerun: bool = False
    sample_gpu: bool = False
    operators: bool = False
    memory: bool = False
    every_ns: Integer = 0
    keep_last_ns: Integer = 0
    kernel_lines: bool = False
    # Only nvprof's flags ask for these.
    one_pass: bool = False
    sample_gauges: bool = False
    serial_kernels: bool = False
    device_buffer_bytes: int = 0

    @property
    def has_window(self) -> bool:
        return bool(self.paused or self.delay_ns or self.duration_ns or self.range)

    @property
    def segment_ns(self) -> int:
        """Returns how much of the past is dropped at a time, or 0 if all is kept."""
        return min(self.keep_last_ns // 4, _LONGEST_SEGMENT_NS)


class Unrecorded(Struct, frozen=True):
    """A process that the collector did not reach, or in which it could not work."""

    pid: Integer
    cause: str
    errno: Annotated[int, Meta(ge=0, le=999)] = 0
    name: str = ""


class Invocation(Struct, frozen=True):
    """One `gputime run`. A job has one for each rank that was started under gputime."""

    id: str
    host: str
    pid: Integer
    rank: Integer | None
    command: list[str]
    options: RecordingOptions
    start_ns: Integer
    set_up_problem: Problem | None = None  # why no GPU work could be recorded
    counters_problem: Problem | None = None
    cupti: str | None = None  # the copy that was chosen
    notes: list[Problem] = []
    program_pid: Integer | None = None
    end_ns: Integer | None = None
    status: int | None = None  # the exit status, or minus the signal
    ranks: Integer | None = None  # how many launchers were to share this profile
    inherited_ranks: Integer | None = None  # the count of ranks in the launcher's own environment
    # Whether every rank that the program starts belongs in this profile. None if that is not known.
    holds_whole_job: bool | None = None
    run: int = 1  # one more than that of the launcher of this rank that it replaced
    processes: int = 0  # in the whole profile, when it ended
    unrecorded: list[Unrecorded] = []
    # What tells the launcher from another process that has its pid.
    pid_space: str | None = None
    pid_birth: Integer | None = None

    def started(self, process: "ProcessState") -> bool:
        """Returns whether the process is the program that was run, and not one of its children.

        On Windows, program_pid may be that of a venv's stand-in, so the parent is tested too.
        """
        return process.host == self.host and (
            process.pid == self.program_pid or process.parent_pid == self.pid != 1
        )


class ProcessState(Struct, frozen=True):
    """A process as it stood at the end of one part."""

    host: str | None = None
    pid: Integer | None = None
    parent_pid: Integer | None = None
    rank: Integer | None = None
    command: list[str] = []
    variables: dict[str, str] = {}
    invocation: str | None = field(default=None, name="launch")
    start_ns: Integer | None = None
    end_ns: Integer | None = None
    ended: bool = False
    notes: dict[str, str] = {}
    counts: dict[str, int] = field(default_factory=dict, name="counters")  # mostly of losses
    kept_from_ns: Integer | None = None  # set if the events before that time have been dropped


def read_json(path: Path, kind: type[_T]) -> _T:
    """Raises OSError or ValueError."""
    if not is_plain_file(path):
        raise ValueError(f"{path.name} is not a plain file")
    with path.open("rb") as file:
        try:
            return msgspec.json.decode(file.read(_MAX_JSON_BYTES), type=kind)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise ValueError(f"{path.name}: {error}") from None


def write_json(path: Path, content: Struct) -> None:
    replace_file(path, msgspec.json.format(encode_json(content)) + b"\n")


def encode_json(content: object) -> bytes:
    """Returns the content as JSON, with a question mark for each byte of a path that is not UTF-8."""
    try:
        return msgspec.json.encode(content)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(content), ensure_ascii=False)
        # Unlike json, msgspec writes null for the numbers that JSON lacks.
        return msgspec.json.encode(json.loads(text.encode(errors="replace")))


def is_plain_file(path: Path) -> bool:
    """Returns whether the path is a regular file, and not a link to one.

    A link in someone else's profile could point at any of the user's files.
    """
    return path.is_file() and not path.is_symlink()
