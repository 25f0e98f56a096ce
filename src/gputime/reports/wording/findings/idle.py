from gputime.analyses.findings.idle import AllocationInLoop, LaunchBound, NeedlessSync
from gputime.frameworks.known import OPENACC
from gputime.reports.wording.findings.advice import (
    COMPILE_GENERATE,
    CUPY,
    JAX,
    KEEP_ON_DEVICE,
    PYTORCH,
    Advice,
    Wordings,
    at_lines,
    how_many,
)
from gputime.units import format_time, listed


def _launch_bound(flaw: LaunchBound) -> Advice:
    functions = listed([f"{name[:40]} {share:.0%}" for name, share in flaw.functions.items()])
    return Advice(
        "launch_bound",
        f"Launch-bound: the GPU waited for {how_many(flaw, flaw.gaps, 'launch', 'launches')}{at_lines(flaw.where)}, "
        f"{format_time((flaw.at_stake_ns or 0) / flaw.gaps)} each."
        + (f" Of the CPU's time: {functions}." if functions else ""),
        "Replay them as a CUDA graph, fuse kernels, or give each one more work.",
        {"gaps": flaw.gaps, "idle_ns": flaw.idle_ns, "functions": functions or None},
        fix_in={
            OPENACC: "Add `async` to the regions and wait once, or merge them.",
            PYTORCH: f"{COMPILE_GENERATE} into a CUDA graph, or use larger batches."
            if flaw.is_in_generate
            else 'Replay them as a CUDA graph, as torch.compile(model, mode="reduce-overhead") does, '
            "or use larger batches.",
            JAX: "Put the whole step in one jax.jit, or the loop in jax.lax.scan.",
            CUPY: "Fuse them with @cupy.fuse(), or replay them as a CUDA graph with Stream.begin_capture().",
        },
    )


def _needless_sync(flaw: NeedlessSync) -> Advice:
    return Advice(
        "needless_sync",
        f"The CPU synchronised {how_many(flaw, flaw.synchronisations, 'time')}{at_lines(flaw.where)}, "
        "each time just before it launched more work, so the GPU was left idle.",
        "Synchronise once, after the loop. "
        "Copying a value from or to the GPU, as cudaMemcpy and .item() do, synchronises too.",
        {"synchronisations": flaw.synchronisations, "idle_ns": flaw.at_stake_ns},
        fix_in={
            OPENACC: "Add `async` to the regions and wait once.",
            PYTORCH: "Keep values on the GPU (total += loss.detach()) and read them less often. "
            ".item(), .cpu(), `if tensor:` and .to(device) without non_blocking=True all synchronise.",
            JAX: "Read results less often. float(x), np.asarray(x) and block_until_ready() all synchronise.",
            CUPY: "Keep values on the GPU and read them less often. float(x), x.get() and `if x:` all synchronise.",
        },
    )


def _allocation_in_loop(flaw: AllocationInLoop) -> Advice:
    return Advice(
        "allocation_in_loop",
        f"The GPU stood idle while memory was allocated and freed "
        f"{how_many(flaw, flaw.frees, 'time')}{at_lines(flaw.where)}.",
        "Allocate once and reuse it; for device memory, a pool does that (cudaMallocAsync).",
        {"frees": flaw.frees, "idle_ns": flaw.at_stake_ns},
        fix_in={
            OPENACC: KEEP_ON_DEVICE,
            PYTORCH: "Do not call torch.cuda.empty_cache() in the loop. If the cache frees memory by itself, "
            "the GPU is nearly full: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
            CUPY: "Keep CuPy's memory pool on, and do not call free_all_blocks() in the loop.",
        },
    )


WORDINGS: Wordings = {
    LaunchBound: _launch_bound,
    NeedlessSync: _needless_sync,
    AllocationInLoop: _allocation_in_loop,
}
