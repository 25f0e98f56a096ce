"""The phrases that the findings about slow kernels share."""

from gputime.analyses.findings.gain import SlowKernels
from gputime.reports.wording.findings.advice import Evidence, at_main_line
from gputime.units import format_time, listed


def how_long(flaw: SlowKernels, ns: int | None = None) -> str:
    ns = flaw.kernel_ns if ns is None else ns
    return f"{format_time(ns / flaw.steps)} a step" if flaw.steps else format_time(ns)


def in_layers(flaw: SlowKernels) -> str:
    """Returns a phrase such as " in LlamaAttention around modeling_llama.py:208, called from train.py:14"."""
    names = ["layer " * each[:1].isdigit() + each[:50] for each in flaw.layers]
    layers = f"{'' if flaw.is_all_in_layers else ', mostly'} in {listed(names)}" if names else ""
    line = flaw.where.lines[0] if flaw.where.lines else None
    if flaw.model_line and line and line != flaw.model_line:
        # The time is spread over that line's function, of which it is only the costliest line.
        return f"{layers} around {flaw.model_line}, called from {line}"
    return layers + at_main_line(flaw.where)


def evidence_of(flaw: SlowKernels) -> Evidence:
    return {
        "kernels": flaw.kernels,
        "kernel_ns": flaw.kernel_ns,
        "layer": next(iter(flaw.layers), None),
        "model_line": str(flaw.model_line) if flaw.model_line else None,
    }
