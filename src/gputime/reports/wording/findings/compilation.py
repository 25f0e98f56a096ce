from gputime.analyses.findings.compilation import Compilation
from gputime.reports.wording.findings.advice import Advice, Wordings, at_main_line
from gputime.units import counted

_AGAINST_RECOMPILING = {
    "XLA": "Each new shape compiles again, so pad to a few. ",
    "torch.compile": "If the shapes vary, pass dynamic=True or pad them to a few. "
    "TORCH_LOGS=recompiles says what changed.",
    "Triton": "Each new constexpr value or autotuning key compiles again, so round them to a few.",
}
_XLA_CACHE = "Set JAX_COMPILATION_CACHE_DIR to keep the slow ones for the next run."


def _compilation(flaw: Compilation) -> Advice:
    times, is_xla = flaw.times_compiled, flaw.compiler == "XLA"
    what = (flaw.function or "the code")[:40] + (f" {times:,} times" if times > 1 else "")
    what += at_main_line(flaw.where)
    if is_xla and flaw.compilations > times:
        what += f", and did {counted(flaw.compilations - times, 'quicker compilation')}"
    late = f" {counted(flaw.after_warm_up, 'compilation')} came after the warm-up." * bool(
        flaw.after_warm_up
    )
    fix = _AGAINST_RECOMPILING[flaw.compiler]
    return Advice(
        "compilation",
        f"The GPU waited while {flaw.compiler} compiled {what}.{late}",
        fix * (times > 1) + _XLA_CACHE if is_xla else fix,
        {
            "compilations": flaw.compilations,
            "longest_start_ns": flaw.example.start_ns if flaw.example else None,
            "compiler": flaw.compiler,
            "function": flaw.function,
            "times_compiled": times,
            "after_warm_up": flaw.after_warm_up,
        },
    )


WORDINGS: Wordings = {Compilation: _compilation}
