from gputime.analyses.findings.products import LayoutConversions, NoTensorCores, UnalignedMatmul
from gputime.frameworks.framework import KernelKind
from gputime.reports.wording.findings.advice import CUPY, JAX, PYTORCH, Advice, Wordings
from gputime.reports.wording.findings.gain import evidence_of, how_long, in_layers
from gputime.units import listed

_PLURALS = {KernelKind.MATRIX_PRODUCT: "matrix products", KernelKind.CONVOLUTION: "convolutions"}
_TF32_IN_PYTORCH = {
    KernelKind.MATRIX_PRODUCT: 'torch.set_float32_matmul_precision("high")',
    KernelKind.CONVOLUTION: "torch.backends.cudnn.allow_tf32 = True",
}
_TF32_IN_CUDA = {
    KernelKind.MATRIX_PRODUCT: "cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH)",
    KernelKind.CONVOLUTION: "CUDNN_TENSOR_OP_MATH",
}
_LESS_PRECISE = {
    "tf32": " TF32 rounds the inputs to 10 bits of mantissa.",
    "bf16": " That changes the results: bf16 keeps 7 bits of mantissa, and fp32 23.",
    "fp16": " That changes the results: fp16 keeps 10 bits of mantissa, and overflows at 65,504.",
}


def _no_tensor_cores(flaw: NoTensorCores) -> Advice:
    if flaw.precision == "tf32":
        plain, torch = (
            f"Allow TF32 with {listed([switches[each] for each in flaw.kinds])}."
            for switches in (_TF32_IN_CUDA, _TF32_IN_PYTORCH)
        )
        fixes = {
            PYTORCH: torch,
            JAX: 'Allow TF32: remove precision="highest", or set jax_default_matmul_precision to "high".',
            CUPY: "Allow TF32 with the environment variable CUPY_TF32=1.",
        }
    else:
        dtype, scaler = (
            ("bfloat16", "") if flaw.precision == "bf16" else ("float16", ", with a GradScaler")
        )
        plain = f"Give the library {flaw.precision} inputs, as cublasGemmEx takes them."
        fixes = {
            PYTORCH: f'Run the forward pass under torch.autocast("cuda", torch.{dtype}){scaler}.',
            JAX: f"Compute in jnp.{dtype}.",
            CUPY: "Store the matrices as float16.",
        }
    warning = _LESS_PRECISE[flaw.precision]
    return Advice(
        "no_tensor_cores",
        f"{listed([_PLURALS[each] for each in flaw.kinds]).capitalize()} run in plain fp32, without "
        f"the tensor cores: {how_long(flaw)}{in_layers(flaw)}.",
        plain + warning,
        evidence_of(flaw) | {"precision": flaw.precision},
        fix_in={name: fix + warning for name, fix in fixes.items()},
    )


def _unaligned_matmul(flaw: UnalignedMatmul) -> Advice:
    multiple, side = flaw.alignment.elements_needed, flaw.dimension
    if side:
        what, fix = (
            f"the dimension {side:,}",
            f"Pad it to {side + -side % 64:,}, or another multiple of {multiple}.",
        )
    else:
        what, fix = "a dimension", f"Pad it to a multiple of {multiple}, or better 64."
    hint = (
        ""
        if side
        else " It is often the vocabulary or the number of classes; --operators names it."
    )
    return Advice(
        "unaligned_matmul",
        f"Matrix products use slow fallback kernels, because {what} is not a multiple of {multiple}: "
        f"{how_long(flaw)}{in_layers(flaw)}.",
        fix,
        evidence_of(flaw) | {"dimension": side, "multiple": multiple},
        fix_in={PYTORCH: fix + hint},
    )


def _layout_conversions(flaw: LayoutConversions) -> Advice:
    rest = (
        f" ({how_long(flaw, flaw.conversion_ns)}), and batch norm or pooling runs in its slower NCHW form"
    ) * (flaw.kernel_ns > 1.25 * flaw.conversion_ns)
    layout = "channels_last_3d" if flaw.is_3d else "channels_last"
    return Advice(
        "layout_conversions",
        f"cuDNN converts tensors from NCHW to NHWC and back{rest}: {'together ' * bool(rest)}"
        f"{how_long(flaw)}{in_layers(flaw)}.",
        "Keep the tensors and the filters in NHWC (CUDNN_TENSOR_NHWC).",
        evidence_of(flaw) | {"conversion_ns": flaw.conversion_ns},
        fix_in={PYTORCH: f"Call .to(memory_format=torch.{layout}) on the model and on its inputs."},
    )


WORDINGS: Wordings = {
    NoTensorCores: _no_tensor_cores,
    UnalignedMatmul: _unaligned_matmul,
    LayoutConversions: _layout_conversions,
}
