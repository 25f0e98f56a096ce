from gputime.analyses.findings.memory import Growth, MemoryGrowth, OutOfMemory
from gputime.reports.wording.findings.advice import (
    CUPY,
    JAX,
    PYTORCH,
    Advice,
    Evidence,
    Wordings,
    at_main_line,
)
from gputime.units import format_bytes, listed

_AGAINST_GROWTH: dict[str | None, str] = {
    None: "Free what each step allocates, or allocate it once.",
    PYTORCH: "Look for a list or a sum that keeps tensors, and keep x.item() or x.detach().cpu() instead.",
    CUPY: "Look for a list that keeps arrays, and keep x.get() instead.",
    JAX: "Look for a list that keeps arrays, and keep jax.device_get(x) instead.",
}
_AGAINST_RUNNING_OUT: dict[str | None, str] = {
    None: "Allocate less, or free memory first.",
    PYTORCH: "Use a smaller batch, bf16 or activation checkpointing, and torch.no_grad() where nothing is trained.",
    CUPY: "Work in pieces, or delete arrays sooner.",
    JAX: "Use a smaller batch, bf16, jax.checkpoint or donate_argnums.",
}
_AGAINST_FRAGMENTS = (
    "The cache is fragmented: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
)
_FRAGMENTED = 0.1  # of the tensors' size


def _memory_growth(flaw: MemoryGrowth) -> Advice:
    left = flaw.growth.steps_left
    full = (
        ""
        if left is None
        else f" At that rate it is full in about {float(f'{left:.2g}'):,.0f} more steps."
    )
    return Advice(
        "memory_growth",
        f"GPU memory grows by {_how(flaw.growth, flaw)}.{full}",
        _fix(_AGAINST_GROWTH, flaw),
        _evidence(flaw.growth) | {"steps_left": left},
    )


def _out_of_memory(flaw: OutOfMemory) -> Advice:
    requested, _, unused = flaw.sizes
    asked = f", asking for {format_bytes(requested)}" if requested else ""
    live = f" with {format_bytes(flaw.live_bytes)} in use" if flaw.live_bytes else ""
    fix = _fix(_AGAINST_RUNNING_OUT, flaw)
    if flaw.growth:
        cause, fix = f" That grew by {_how(flaw.growth, flaw)}.", _fix(_AGAINST_GROWTH, flaw)
    else:
        holders = listed([f"{format_bytes(each.bytes)} at {each.name}" for each in flaw.holders])
        verb = "reserved" if flaw.is_cached and not flaw.is_by_tensor else "allocated"
        cause = f" The most was {verb}: {holders}." if holders else ""
        if (
            unused
            and requested
            and unused >= max(2 * requested, _FRAGMENTED * (flaw.live_bytes or 0))
        ):
            cause, fix = (
                f"{cause} Another {format_bytes(unused)} was reserved but unused.",
                _AGAINST_FRAGMENTS,
            )
    return Advice(
        "out_of_memory",
        f"The GPU ran out of memory{at_main_line(flaw.where)}{asked}{live}.{cause}",
        fix,
        _evidence(flaw.growth)
        | {
            "requested_bytes": requested,
            "live_bytes": flaw.live_bytes,
            "largest_holder": flaw.holders[0].name if flaw.holders else None,
        },
    )


def _how(growth: Growth, flaw: MemoryGrowth | OutOfMemory) -> str:
    verb = "requested" if flaw.is_cached and not flaw.is_by_tensor else "allocated"
    line = f", mostly {verb} at {growth.holder.name}" if growth.holder.file else ""
    return f"{format_bytes(growth.bytes_per_step)} a step{line}"


def _fix(fixes: dict[str | None, str], flaw: MemoryGrowth | OutOfMemory) -> str:
    knows_more = flaw.framework in (PYTORCH, CUPY) and not flaw.is_by_tensor
    return (
        fixes.get(flaw.framework, fixes[None]) + " --memory shows each tensor's line." * knows_more
    )


def _evidence(growth: Growth | None) -> Evidence:
    return {
        "growth_bytes_per_step": growth.bytes_per_step if growth else None,
        "growing_line": growth.holder.name if growth and growth.holder.file else None,
    }


WORDINGS: Wordings = {MemoryGrowth: _memory_growth, OutOfMemory: _out_of_memory}
