"""Sentences on what is worth knowing about a capture that lacks nothing."""

from gputime.analyses.capture import remarks
from gputime.analyses.capture.command_line import OptionAfterProgram
from gputime.analyses.capture.observation import Observation
from gputime.model.selection import Selection
from gputime.profile.metadata import Problem
from gputime.reports.wording.kernel_lines import pc_sampling_note
from gputime.reports.wording.selection import describe_selection
from gputime.system.compatibility import LOSES_KERNELS, dotted
from gputime.units import counted, format_time, shell_line


def in_words(observation: Observation) -> Problem | None:
    return (
        _about_the_run(observation)
        or _about_what_is_unknown(observation)
        or pc_sampling_note(observation)
    )


def _about_the_run(observation: Observation) -> Problem | None:
    match observation:
        case OptionAfterProgram(options, rest):
            return Problem(
                "option_after_program",
                f"`{shell_line(options)}` came after the program's name, so the program got it.",
                f"If it was meant for gputime, run `{shell_line(['gputime', *options, *rest])}`.",
            )
        case remarks.Windowed(windows, kernels_stay_traced):
            message = f"This covers {counted(windows, 'recording window')}, not the whole run."
            if not kernels_stay_traced:
                return Problem("window", message, "")
            return Problem(
                "window",
                f"{message} This CUPTI cannot safely stop tracing kernels, so launches stay slower "
                "after a window.",
                "To avoid that, use CUPTI 13.0.85 or later.",
            )
        case remarks.OnlyTheLast(from_ns):
            return Problem(
                "only_the_last",
                f"The events before {format_time(from_ns)} were dropped, as --keep-last asked.",
                "",
            )
        case remarks.ProfilerStartIgnored():
            return Problem(
                "profiler_start_ignored",
                "The program calls cudaProfilerStart, and the whole run was recorded.",
                "Add --paused to record only that part.",
            )
        case remarks.Excerpt(from_ns, to_ns):
            return Problem(
                "excerpt",
                f"This is an excerpt: {describe_selection(Selection(from_ns=from_ns, to_ns=to_ns))}.",
                "",
            )
        case remarks.SeveralRuns(runs):
            return Problem(
                "several_runs",
                f"{runs} runs of one job wrote into this profile.",
                "Pick a process with --process, or give each run its own -o PATH.",
            )
        case remarks.CuptiLosesKernels(path, is_certain, is_programs):
            faulty = dotted(LOSES_KERNELS)
            which = faulty if is_certain else f"{dotted(LOSES_KERNELS[:2])}, whose update {faulty}"
            return Problem(
                "cupti_loses_kernels",
                f"Kernels may be missing: this was recorded with CUPTI {which}"
                f"{', which' if is_certain else ''} loses kernels in some programs.",
                f"Upgrade the package that makes the program load {path}."
                if is_programs
                else "Run `pip install --upgrade nvidia-cuda-cupti-cu12`, or name a newer one with --cupti.",
            )
        case remarks.ProgramsCupti(path, releases, lacks):
            release = " or ".join(map(dotted, releases))
            message = (
                f"The program had loaded its own CUPTI {release}, {path}, so that one was used."
            )
            return Problem(
                "programs_cupti", f"{message} {_lacking(lacks)}" if lacks else message, ""
            )
        case remarks.CuptiLacksFunctions(path, lacks):
            return Problem(
                "cupti_lacks_functions",
                f"{path} was used. {_lacking(lacks)}",
                "A newer CUPTI has them.",
            )
    return None


def _about_what_is_unknown(observation: Observation) -> Problem | None:
    match observation:
        case remarks.NoOpenacc(error):
            return Problem("no_openacc", f"CUPTI would not trace OpenACC's regions ({error}).", "")
        case remarks.NoAllocations(error):
            return Problem("no_allocations", f"CUPTI would not trace allocations ({error}).", "")
        case remarks.NoUnifiedMemoryCounters(error, has_migrations):
            what = "page faults" if has_migrations else "migrations and page faults"
            return Problem(
                "no_unified_memory_counters",
                f"This platform does not count the {what} of managed memory ({error}).",
                "Their time is included in the kernels' time.",
            )
        case remarks.NoPageFaults():
            return Problem(
                "no_page_faults",
                "This file has migrations of managed memory, but page faults were not recorded.",
                "",
            )
        case remarks.NoCalls():
            return Problem(
                "no_calls", "This file has no CUDA calls, so what the CPU did is unknown.", ""
            )
        case remarks.UnknownPython(version):
            return Problem(
                "unknown_python",
                f"There are no source lines for Python {version}.",
                "They need a regular build of CPython 3.10 to 3.15.",
            )
        case remarks.UnknownPytorch(version):
            return Problem(
                "unknown_pytorch",
                f"gputime does not know PyTorch {version}, so the backward pass has no layers or lines.",
                "A newer gputime may know it.",
            )
        case remarks.NoOperators(error):
            return Problem(
                "no_operators",
                f"--operators could not watch PyTorch: {error}."
                if error
                else "--operators saw no operators. It watches PyTorch once the program has repeated a step.",
                "",
            )
        case remarks.NoTensors():
            return Problem(
                "no_tensors",
                "--memory saw no tensors. It knows PyTorch's native allocator on Linux, and CuPy's memory pool.",
                "",
            )
        case remarks.NoDebugInfo():
            return Problem(
                "no_debug_info",
                "No address could be turned into a source line.",
                "Build with -g, and have binutils' addr2line on PATH while recording.",
            )
    return None


def _lacking(functions: str) -> str:
    return (
        f"It lacks {functions}, so dropped records may go uncounted, and waits may have no stream."
    )
