"""What the name of a vendor's kernel says about why it is slower than it could be.

The user cannot change such a kernel, but can change the precision, shape or layout for which it was chosen.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from gputime.frameworks.vendor_libraries import FFT_CONVOLUTION_KERNELS, TF32_KERNELS
from gputime.symbols.spelling import without_signature

# Products with a vector are left out: memory limits them, so tensor cores would gain nothing.
_PLAIN_FP32 = re.compile(
    r"_sgemm_|_scudnn|_f32f32_f32f32_|simt_s(fprop|[dw]grad)|(_sgemm|grad\w*_engine\w*)<float\b"
    rf"|(winograd\w*|{FFT_CONVOLUTION_KERNELS})<float2?\b"
)
_COMPLEX_FP32 = re.compile(r"_cf32cf32_f32f32_|_g?cgemm_")
_CUTLASS_ALIGNMENT = re.compile(r"tensorop_(?P<types>\w*?)gemm\w*_align(?P<elements>\d+)")
_XMMA_ALIGNMENT = re.compile(
    r"xmma_gemm_(?P<types>b?f16|f32f32_tf32|tf32)\w*_aligna(?P<elements>\d+)"
)
_CONVERSION = re.compile(r"nchwToNhwc|nhwcToNchw")
_NCHW_ONLY = re.compile(
    r"bn_[fb]w_(tr_|inf_)?1C11|_pool_(forward|backward)_nchw|reduce_wgrad_nchw"
    r"|batch_norm_(collect_statistics|transform_input|backward(_reduce|_elemt)?)_kernel"
)
_SOFTMAX = re.compile(r"softmax_warp_|cunn_(Spatial)?SoftMax|(^|\s)triton_\w*softmax")
_LOG_SOFTMAX = re.compile(r"LogSoftMax|log_softmax|softmax_warp_\w+<([^,]*,){4} ?(true|\(bool\)1)")

FULL_ALIGNMENT_BYTES = 16
# Only the math path of scaled_dot_product_attention looks for rows that are wholly masked.
SAFE_SOFTMAX_KERNEL = "isneginf"


class Alignment(NamedTuple):
    elements: int
    element_bytes: int

    @property
    def bytes(self) -> int:
        return self.elements * self.element_bytes

    @property
    def elements_needed(self) -> int:
        return FULL_ALIGNMENT_BYTES // self.element_bytes


@lru_cache(maxsize=1 << 14)
def is_plain_fp32(name: str) -> bool:
    """Returns whether a matrix product or convolution computes in fp32 without tensor cores."""
    return bool(_PLAIN_FP32.search(without_signature(name))) and not re.search(TF32_KERNELS, name)


def is_complex_fp32(name: str) -> bool:
    """Returns whether it is a plain product of complex numbers, as in a convolution through FFTs."""
    return bool(_COMPLEX_FP32.search(name))


@lru_cache(maxsize=1 << 14)
def is_tf32(name: str) -> bool:
    return bool(
        re.search(r"tf32|tensorop_s1688(gemm|fprop|[dw]grad)_(?!b?f16)|nvjet_(sm\d+_)?sss", name)
    )


@lru_cache(maxsize=1 << 14)
def poor_alignment(name: str) -> Alignment | None:
    """Returns the alignment of a tensor-core product that has to load less than 16 bytes at a time."""
    if not (found := _CUTLASS_ALIGNMENT.search(name) or _XMMA_ALIGNMENT.search(name)):
        return None
    if is_tf32(name):
        element_bytes = 4
    elif re.search(r"f16|^h\d|gemm_(relu_)?b?f16", f"{found['types']} {found[0]}"):
        element_bytes = 2
    else:  # doubles and complex numbers have no better kernel
        return None
    alignment = Alignment(int(found["elements"]), element_bytes)
    return alignment if 0 < alignment.bytes < FULL_ALIGNMENT_BYTES else None


def converts_layout(name: str) -> bool:
    return bool(_CONVERSION.search(name))


def is_for_nchw(name: str) -> bool:
    """Returns whether the kernel has a counterpart for NHWC, which is usually faster."""
    return bool(_NCHW_ONLY.search(name))


@lru_cache(maxsize=1 << 14)
def is_plain_softmax(name: str) -> bool:
    """Returns False for a log-softmax, which belongs to a loss and never to attention."""
    return bool(_SOFTMAX.search(name)) and not _LOG_SOFTMAX.search(name)


def is_backward_softmax(name: str) -> bool:
    return "backward" in without_signature(name).lower()
