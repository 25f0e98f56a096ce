"""The reasons for which warps stall, and the notes about PC sampling, in plain words."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.capture.observation import Observation
from gputime.analyses.capture.pc_sampling_notes import NoPcSampling, PcSamplesMissing, UnreadModules
from gputime.analyses.counters.kernel_lines import Reason, SampledKernel
from gputime.counters.failures import permission_fix
from gputime.model.kernel_kinds import is_vendor_kernel
from gputime.profile.metadata import Problem
from gputime.symbols.spelling import bare_name
from gputime.units import listed

_UNITS = {
    "global": "global memory",
    "local": "local memory",
    "shared": "shared memory",
    "constant": "constant memory",
    "texture": "a texture",
    "atomic": "an atomic",
    "double": "double precision",
    "widened": "double precision",
    "special": "special functions",
}
# For each reason: the units that can be behind it, and its words if the instruction uses none of them.
_FAR, _SLOW_MATH = ("global", "local", "texture", "atomic"), ("double", "widened", "special")
_REASONS: dict[str, tuple[tuple[str, ...], str]] = {
    "long_scoreboard": (_FAR, "waiting for global memory"),
    "lg_throttle": (_FAR, "waiting for global memory"),
    "drain": (_FAR, "waiting for its last stores"),
    "membar": ((), "waiting at a memory fence"),
    "short_scoreboard": (
        ("shared", "constant", *_SLOW_MATH),
        "waiting for shared memory or slow math",
    ),
    "mio_throttle": (("shared", *_SLOW_MATH), "waiting for the memory queue"),
    "tex_throttle": (("texture", *_SLOW_MATH), "waiting for a texture or slow math"),
    "math_pipe_throttle": (_SLOW_MATH, "computing"),
    "wait": (_SLOW_MATH, "computing"),
    "selected": ((), "computing"),
    "not_selected": ((), "computing"),
    "dispatch_stall": ((), "computing"),
    "gmma": ((), "waiting for the tensor cores"),
    "warpgroup_arrive": ((), "waiting for the tensor cores"),
    "barrier": ((), "waiting at a barrier"),
    "branch_resolving": ((), "branching"),
    "imc_miss": ((), "waiting for constant memory"),
    "no_instructions": ((), "waiting for instructions"),
    "sleeping": ((), "sleeping"),
}
_SMALLEST_SHARE, _WORTH_COUNTERS = 0.01, 0.3
_TRACED = "The trace is not affected."


@dataclass(frozen=True)
class ReasonShare:
    reason: str
    share: float  # of the kernel's samples


@dataclass(frozen=True)
class KernelLine:
    file: str
    line: int | None
    text: str | None
    share: float
    reasons: list[ReasonShare]


@dataclass(frozen=True)
class KernelLines:
    name: str
    total_ns: int
    samples: int
    reasons: list[ReasonShare]
    lines: list[KernelLine]
    next_step: str | None


def describe_lines(kernel: SampledKernel) -> KernelLines:
    def shares(reasons: Counter[Reason]) -> list[ReasonShare]:
        by_words: Counter[str] = Counter()
        for (reason, unit), samples in reasons.items():
            units, words = _REASONS.get(reason, ((), reason.replace("_", " ")))
            by_words[f"waiting for {_UNITS[unit]}" if unit and unit in units else words] += samples
        every = [
            ReasonShare(words, count / kernel.samples) for words, count in by_words.most_common()
        ]
        return every[:1] + [each for each in every[1:] if each.share >= _SMALLEST_SHARE]

    lines = [
        KernelLine(each.file, each.line, each.text, each.share, shares(each.reasons))
        for each in kernel.lines
    ]
    return KernelLines(
        kernel.name,
        kernel.total_ns,
        kernel.samples,
        shares(kernel.reasons),
        lines,
        _next_step(kernel),
    )


def _next_step(kernel: SampledKernel) -> str | None:
    if not kernel.lines:
        is_ours = not is_vendor_kernel(kernel.name) and all(
            unit not in ("unread", "skipped") for _, unit in kernel.reasons
        )
        return "For its lines, build it with -lineinfo." if is_ours else None
    if sum(each.share for each in kernel.lines if each.has_unknown_addresses) >= _WORTH_COUNTERS:
        return "--metrics gld_efficiency tells if its loads are coalesced."
    return None


def pc_sampling_note(observation: Observation) -> Problem | None:
    match observation:
        case NoPcSampling(error):
            cause, fix = _refusal(error)
            return Problem(
                "no_pc_sampling", f"--kernel-lines could not sample: {cause}. {_TRACED}", fix
            )
        case PcSamplesMissing(kernels, were_dropped):
            names = listed([bare_name(each) for each in kernels], 3)
            parts = ["The GPU dropped some samples of --kernel-lines."] * were_dropped
            parts += [f"Samples are missing for {names}, judging by the kernels' time."] * bool(
                kernels
            )
            return Problem(
                "pc_samples_missing", " ".join(parts), "The shares of lines may be off. " + _TRACED
            )
        case UnreadModules():
            return Problem(
                "no_disassembly",
                "Some kernels have line information that nvdisasm could not read.",
                "Put the nvdisasm of the toolkit that built them on PATH, and record again.",
            )
    return None


def _refusal(error: str) -> tuple[str, str]:
    if "PRIVILEGES" in error:
        return "that is for administrators only (ERR_NVGPUCTRPERM)", permission_fix(is_wsl=False)
    if error == "old CUPTI" or error.endswith("is missing"):
        return "it needs CUPTI 12.4 or later", "`gputime doctor` lists the copies of CUPTI."
    if error == "faulty driver":
        return (
            "from driver 590 on, sampling can lose kernels' records",
            "Use --metrics stalls instead.",
        )
    return error, "It needs a Volta or later GPU whose counters no other process or tool is using."
