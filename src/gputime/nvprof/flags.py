"""nvprof's command line."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputime.errors import GputimeError
from gputime.recording.names import expand_name

_ON_OFF = ("on", "off")
_ANY: tuple[str, ...] = ()
# For each flag: the values that it takes, or None for a switch.
WORKING: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys((
        "analysis-metrics", "csv", "force-overwrite", "help", "print-api-summary", "print-api-trace",
        "print-gpu-summary", "print-gpu-trace", "print-openacc-constructs", "print-openacc-summary",
        "print-openacc-trace", "print-summary", "print-summary-per-gpu", "profile-child-processes",
        "query-events", "query-metrics", "quiet", "version",
    )),
    **dict.fromkeys((
        "concurrent-kernels", "demangling", "openacc-profiling", "profile-from-start", "system-profiling",
        "track-memory-allocations",
    ), _ON_OFF),
    **dict.fromkeys((
        "device-buffer-size", "devices", "events", "export-profile", "import-profile", "kernels",
        "log-file", "metrics", "timeout",
    ), _ANY),
    "normalized-time-unit": ("s", "ms", "us", "ns", "col", "auto"),
    "openacc-summary-mode": ("exclusive", "inclusive"),
    "profile-api-trace": ("none", "runtime", "driver", "all"),
    "replay-mode": ("disabled", "kernel", "application"),
    "trace": ("gpu", "api", "gpu,api", "api,gpu"),
    "unified-memory-profiling": ("per-process-device", "off"),
}  # fmt: skip
WITHOUT_EFFECT: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys((
        "dependency-analysis", "print-dependency-analysis-trace", "print-nvlink-topology",
        "print-openmp-summary", "print-pci-topology",
    )),
    **dict.fromkeys((
        "aggregate-mode", "cpu-profiling-show-ccff", "cpu-profiling-show-library",
        "cpu-profiling-unwind-stack", "cpu-thread-tracing", "kernel-latency-timestamps",
        "openmp-profiling", "skip-kernel-replay-save-restore",
    ), _ON_OFF),
    **dict.fromkeys((
        "context-name", "continuous-sampling-interval", "cpu-profiling-explain-ccff",
        "cpu-profiling-frequency", "cpu-profiling-max-depth", "cpu-profiling-mode",
        "cpu-profiling-percentage-threshold", "cpu-profiling-scope", "cpu-profiling-thread-mode",
        "device-cdp-buffer-size", "event-collection-mode", "pc-sampling-period", "process-name",
        "profiling-semaphore-pool-size", "source-level-analysis", "stream-name",
    ), _ANY),
}  # fmt: skip
REFUSED: dict[str, tuple[tuple[str, ...] | None, str]] = {
    "cpu-profiling": (
        _ON_OFF,
        "Use perf or py-spy; `gputime --stacks native` gives the lines that launch.",
    ),
    "annotate-mpi": (("off", "openmpi", "mpich"), "Put NVTX ranges around the MPI calls."),
    "profile-all-processes": (
        None,
        "Start each process under nvprof, or use --profile-child-processes.",
    ),
}
_ALL = WORKING | WITHOUT_EFFECT | {name: values for name, (values, _) in REFUSED.items()}
_SHORT = {
    "e": "events", "m": "metrics", "a": "source-level-analysis", "t": "timeout", "s": "print-summary",
    "u": "normalized-time-unit", "o": "export-profile", "f": "force-overwrite", "i": "import-profile",
    "h": "help", "V": "version",
}  # fmt: skip
_NUMBERS = ("timeout", "device-buffer-size")
INVALID_OPTION = 5


class NvprofError(Exception):
    def __init__(self, message: str, status: int = INVALID_OPTION) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Scope:
    """Counters, with the --kernels and --devices that came before them."""

    names: list[str]
    kernels: str
    devices: str


@dataclass
class Flags:
    values: dict[str, str] = field(default_factory=dict)
    scopes: list[Scope] = field(default_factory=list)
    command: list[str] = field(default_factory=list)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name, default)


def parse(arguments: Sequence[str]) -> Flags:
    flags, words = Flags(), list(arguments)
    while words and words[0].startswith("-") and len(words[0]) > 1:
        word = words.pop(0)
        if word == "--":
            break
        written, has_value, value = word[2:].partition("=")
        names = (
            [written]
            if word.startswith("--")
            else [_SHORT.get(letter, word) for letter in word[1:]]
        )
        for name in ("export-profile" if each == "output-profile" else each for each in names):
            if name not in _ALL:
                raise NvprofError(f"Encountered invalid option : {word}")
            takes_next = _ALL[name] is not None and not (has_value and word.startswith("--"))
            if takes_next and not words:
                raise NvprofError(f"{word} needs a value.")
            _set(flags, name, words.pop(0) if takes_next else value)
    flags.command = words
    return flags


def _set(flags: Flags, name: str, value: str) -> None:
    choices = _ALL[name]
    is_number = name not in _NUMBERS or re.fullmatch(r"\d{1,9}", value)
    is_devices = name != "devices" or re.fullmatch(r"all|\d{1,4}(,\d{1,4})*", value)
    if (choices and value not in choices) or not is_number or not is_devices:
        raise NvprofError(f"Encountered invalid option : {value}")
    if name in REFUSED and value != "off":
        raise NvprofError(f"--{name} is not supported. {REFUSED[name][1]}")
    flags.values[name] = value
    if name in ("metrics", "events", "analysis-metrics"):
        names = [each.strip() for each in (value or "all").split(",") if each.strip()]
        names = [f"event:{each}" for each in names] if name == "events" else names
        flags.scopes.append(Scope(names, flags.get("kernels"), flags.get("devices", "all")))


def expand(name: str, pid: int | None) -> str:
    try:
        return expand_name(name, pid or os.getpid())
    except GputimeError as error:
        raise NvprofError(str(error)) from None


def is_per_process(name: str) -> bool:
    return "%p" in name.replace("%%", "")
