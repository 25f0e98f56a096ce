from gputime.analyses.findings.loading import Compilation, ModuleLoading
from gputime.reports.wording.findings.advice import Advice, Wordings, at_lines
from gputime.units import counted


def _compilation(flaw: Compilation) -> Advice:
    times = flaw.times_compiled
    what = flaw.function[:40] + (f" {times:,} times" if times > 1 else "")
    if flaw.compilations > times:
        what += f", and did {counted(flaw.compilations - times, 'quicker compilation')}"
    return Advice(
        "compilation",
        f"The GPU waited while XLA compiled {what}.",
        ("Each new shape compiles again, so pad to a few. " if times > 1 else "")
        + "Set JAX_COMPILATION_CACHE_DIR to keep the slow ones for the next run.",
        {
            "compilations": flaw.compilations,
            "longest_start_ns": flaw.example.start_ns if flaw.example else None,
        },
    )


def _module_loading(flaw: ModuleLoading) -> Advice:
    if 2 * flaw.jit_ns > (flaw.at_stake_ns or 0):
        message = "The driver compiled PTX while the program ran."
        fix = "Build for this GPU (nvcc -arch=native), or let its cache keep the result (CUDA_CACHE_MAXSIZE)."
    else:
        message = f"Kernels were loaded {counted(flaw.loads, 'time')}{at_lines(flaw.where)}, perhaps by compiling PTX."
        fix = "Load each module once, built for this GPU (nvcc -arch=native)."
    return Advice("module_loading", message, fix, {"loads": flaw.loads, "jit_ns": flaw.jit_ns})


WORDINGS: Wordings = {Compilation: _compilation, ModuleLoading: _module_loading}
