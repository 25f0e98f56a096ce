from gputime.analyses.findings.copies import CopiesNotOverlapped, PageableCopies, SmallCopies
from gputime.frameworks.known import OPENACC
from gputime.reports.wording.findings.advice import (
    CUPY,
    JAX,
    KEEP_ON_DEVICE,
    PYTORCH,
    Advice,
    Wordings,
    at_lines,
    how_many,
)
from gputime.units import format_bytes


def _pageable(flaw: PageableCopies) -> Advice:
    size = (
        f"{format_bytes(flaw.bytes / flaw.copies)} each" if flaw.steps else format_bytes(flaw.bytes)
    )
    return Advice(
        "pageable_copies",
        f"{how_many(flaw, flaw.copies, 'copy', 'copies')}{at_lines(flaw.where)} moved {size} "
        f"of pageable memory, at {format_bytes(flaw.bytes * 1e9 / flaw.copy_ns)}/s.",
        "Pin the host buffers (cudaMallocHost) and reuse them.",
        {"copies": flaw.copies, "bytes": flaw.bytes, "copy_ns": flaw.copy_ns},
        fix_in={
            OPENACC: "Move less, with a wider data region, or have the compiler pin the memory.",
            PYTORCH: "Pin the host tensors, with DataLoader(pin_memory=True) or "
            "torch.empty(..., pin_memory=True), and reuse them.",
            CUPY: "Pin the host arrays (cupyx.empty_pinned) and reuse them.",
            JAX: "Keep the arrays on the GPU, or send the next batch ahead with jax.device_put.",
        },
    )


def _small(flaw: SmallCopies) -> Advice:
    return Advice(
        "small_copies",
        f"{how_many(flaw, flaw.copies, 'copy', 'copies')}{at_lines(flaw.where)} moved only "
        f"{format_bytes(flaw.bytes / flaw.copies)} each, so their time is overhead.",
        "Gather the data and copy it in one go.",
        {"copies": flaw.copies, "bytes": flaw.bytes, "copy_ns": flaw.copy_ns},
        fix_in={
            OPENACC: KEEP_ON_DEVICE,
            PYTORCH: "Gather the values with torch.stack, and copy that in one go.",
            CUPY: "Gather the values in one array, and copy that in one go.",
        },
    )


def _not_overlapped(flaw: CopiesNotOverlapped) -> Advice:
    return Advice(
        "copies_not_overlapped",
        f"{how_many(flaw, flaw.copies, 'large copy', 'large copies')}{at_lines(flaw.where)} took turns "
        "with the kernels instead of running beside them.",
        "Copy the next piece on a second stream, from pinned memory, while this one is computed.",
        {"copies": flaw.copies, "copy_ns": flaw.copy_ns, "overlapped_ns": flaw.overlapped_ns},
        fix_in={
            PYTORCH: "Copy the next batch under torch.cuda.stream(second_stream), from pinned memory "
            "and with non_blocking=True, while this one is computed.",
            JAX: "Send the next batch with jax.device_put before you wait for this one's result.",
        },
    )


WORDINGS: Wordings = {
    PageableCopies: _pageable,
    SmallCopies: _small,
    CopiesNotOverlapped: _not_overlapped,
}
