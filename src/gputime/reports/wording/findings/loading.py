from gputime.analyses.findings.loading import ModuleLoading
from gputime.reports.wording.findings.advice import Advice, Wordings, at_lines
from gputime.units import counted


def _module_loading(flaw: ModuleLoading) -> Advice:
    if 2 * flaw.jit_ns > (flaw.at_stake_ns or 0):
        message = "The driver compiled PTX while the program ran."
        fix = "Build for this GPU (nvcc -arch=native), or let its cache keep the result (CUDA_CACHE_MAXSIZE)."
    else:
        message = f"Kernels were loaded {counted(flaw.loads, 'time')}{at_lines(flaw.where)}, perhaps by compiling PTX."
        fix = "Load each module once, built for this GPU (nvcc -arch=native)."
    return Advice("module_loading", message, fix, {"loads": flaw.loads, "jit_ns": flaw.jit_ns})


WORDINGS: Wordings = {ModuleLoading: _module_loading}
