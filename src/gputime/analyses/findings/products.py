"""Findings about matrix products and convolutions for which the library had to choose a slow kernel."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gputime.analyses.findings.excerpt import Excerpt, Piece
from gputime.analyses.findings.fusion import attention_rows
from gputime.analyses.findings.gain import SlowKernels, SpeedUp, could_matter, kernel_names, weigh
from gputime.analyses.findings.subject import Subject
from gputime.analyses.origins.totals import origin_totals
from gputime.cuda.peaks import has_tensor_cores, speed_up_over_fp32
from gputime.frameworks import slow_kernels
from gputime.frameworks.framework import KernelKind
from gputime.frameworks.pytorch_flops import matrix_sides
from gputime.frameworks.slow_kernels import Alignment
from gputime.model.kernel_kinds import kernel_kind
from gputime.model.labels import SHORTEST_SHAPED_NS

_PRODUCTS = (KernelKind.MATRIX_PRODUCT, KernelKind.CONVOLUTION)
_WORTHWHILE_TF32 = 3  # below this ratio of the peaks, 16 bits are the better advice
_USUAL_RATIO = 2  # 16-bit tensor cores over fp32, on the GPUs where that is least
# Of the peaks' ratio, the shares that awkward and ideal shapes reach. On tensor cores, convolutions
# also have to convert their layout.
_REACHED = {KernelKind.MATRIX_PRODUCT: (0.25, 1.15), KernelKind.CONVOLUTION: (0.12, 0.75)}
# What full alignment gains, by the bytes that a kernel loads at a time. From Hopper on the
# loss is greater, because the fallback kernels are those of older GPUs.
_ALIGNING_BEFORE_HOPPER = {2: (1.4, 4.0), 4: (1.15, 2.5), 8: (1.05, 1.6)}
_ALIGNING_FROM_HOPPER = {2: (2.5, 9.0), 4: (1.6, 5.0), 8: (1.3, 3.0)}
_SMALLEST_CONVERSION_SHARE = 0.04  # of the kernel time; an NHWC network still converts its input
_CONVERSIONS_GONE, _NHWC_KERNELS = (4.0, 100.0), (1.0, 3.0)


@dataclass(frozen=True, kw_only=True)
class NoTensorCores(SlowKernels):
    kinds: tuple[KernelKind, ...]
    precision: str  # the one to advise: tf32, bf16 or fp16


@dataclass(frozen=True, kw_only=True)
class UnalignedMatmul(SlowKernels):
    alignment: Alignment
    dimension: int | None  # None if the shapes were not recorded


@dataclass(frozen=True, kw_only=True)
class LayoutConversions(SlowKernels):
    conversion_ns: int
    is_3d: bool


def no_tensor_cores(excerpt: Excerpt) -> NoTensorCores | None:
    subject = excerpt.subject
    names = {
        name
        for name in kernel_names(subject)
        if kernel_kind(name) in _PRODUCTS and slow_kernels.is_plain_fp32(name)
    }
    major = subject.gpu.compute_major or (
        8 if any(re.search("ampere|sm80|_80_", each) for each in names) else None
    )
    if not has_tensor_cores(subject.gpu.name, major) or not could_matter(subject, names):
        return None
    precision, ratio = _best_precision(subject.gpu.name, major or 0)
    speed_ups = {}
    for kind in _PRODUCTS:
        own = [each for each in excerpt.own_pieces if _family(each) == kind]
        plain = [each for each in own if _is_plain(each, kind) and each.ns >= SHORTEST_SHAPED_NS]
        # Where TF32 is allowed already, the library chose plain kernels because they were faster.
        allowed_ns = sum(each.ns for each in own if slow_kernels.is_tf32(each.name))
        if sum(each.ns for each in plain) > 4 * allowed_ns:
            most = ratio or _USUAL_RATIO
            at_least, at_most = _REACHED[kind]
            speed_ups[kind] = SpeedUp(plain, 1 + (most - 1) * at_least, at_most * most)
    # With 16 bits the other kernels change too, and casts are added, so only TF32 can be projected.
    fields = weigh(excerpt, list(speed_ups.values()), is_known=bool(ratio) and precision == "tf32")
    return NoTensorCores(kinds=tuple(speed_ups), precision=precision, **fields) if fields else None


def _is_plain(piece: Piece, family: KernelKind) -> bool:
    return slow_kernels.is_plain_fp32(piece.name) or (
        family == KernelKind.CONVOLUTION and slow_kernels.is_complex_fp32(piece.name)
    )


def _best_precision(gpu_name: str | None, compute_major: int) -> tuple[str, float | None]:
    """Returns the precision to advise, and how many times the fp32 peak its peak is, if that is known."""
    if compute_major < 8:
        return "fp16", speed_up_over_fp32(gpu_name, "16-bit")
    ratio = speed_up_over_fp32(gpu_name, "tf32")
    if ratio and ratio >= _WORTHWHILE_TF32:
        return "tf32", ratio
    return "bf16", speed_up_over_fp32(gpu_name, "16-bit")


def _family(piece: Piece) -> KernelKind | None:
    """cuDNN also runs convolutions as matrix products, and frameworks have a switch for each family."""
    if piece.kind != KernelKind.MATRIX_PRODUCT:
        return piece.kind
    is_convolution = _layer_type(piece).startswith("Conv") or "conv" in (
        piece.origin.operator or ""
    )
    # In transformers, Conv1D is a linear layer.
    return (
        KernelKind.CONVOLUTION if is_convolution and _layer_type(piece) != "Conv1D" else piece.kind
    )


def unaligned_matmul(excerpt: Excerpt) -> UnalignedMatmul | None:
    subject = excerpt.subject
    alignments = {
        name: alignment
        for name in kernel_names(subject)
        if kernel_kind(name) == KernelKind.MATRIX_PRODUCT
        and (alignment := slow_kernels.poor_alignment(name))
    }
    if not could_matter(subject, set(alignments)):
        return None
    in_attention = attention_rows(excerpt)  # which a fused kernel replaces, whatever their shapes
    slow = [
        each
        for each in excerpt.own_pieces
        if each.name in alignments
        and each.ns >= SHORTEST_SHAPED_NS
        and each.row not in in_attention
    ]
    gains = (
        _ALIGNING_FROM_HOPPER if (subject.gpu.compute_major or 0) >= 9 else _ALIGNING_BEFORE_HOPPER
    )
    speed_ups = [SpeedUp([each], *gains[alignments[each.name].bytes]) for each in slow]
    if not (fields := weigh(excerpt, speed_ups)):
        return None
    ns: Counter[Alignment] = Counter()
    for each in slow:
        ns[alignments[each.name]] += each.ns
    ((alignment, _),) = ns.most_common(1)
    return UnalignedMatmul(
        alignment=alignment, dimension=_unaligned_side(subject, slow, alignment), **fields
    )


def _unaligned_side(subject: Subject, slow: Sequence[Piece], alignment: Alignment) -> int | None:
    """Returns the side that the slow products share and the fast ones lack.

    It looks at the whole run, since `--operators` records shapes in steps that are not counted.
    """
    names = {each.name for each in slow}
    in_slow: Counter[int] = Counter()
    in_fast: Counter[int] = Counter()
    for total in origin_totals(subject.process.model, subject.process.work):
        if kernel_kind(total.label.name) == KernelKind.MATRIX_PRODUCT:
            for side in matrix_sides(total.origin.inputs):
                (in_slow if total.label.name in names else in_fast)[side] += total.ns
    sides = [side for side in in_slow if side > 1 and side & -side == alignment.elements]
    return max(sides, key=lambda side: (in_slow[side] - in_fast[side], side), default=None)


def layout_conversions(excerpt: Excerpt) -> LayoutConversions | None:
    subject = excerpt.subject
    names = kernel_names(subject)
    converting = set(filter(slow_kernels.converts_layout, names))
    for_nchw = set(filter(slow_kernels.is_for_nchw, names))
    # XLA chooses the layouts itself.
    if (
        subject.process.runs_xla
        or not converting
        or not could_matter(subject, converting | for_nchw)
    ):
        return None
    # A one-dimensional convolution has no channels-last form.
    pieces = [each for each in excerpt.own_pieces if not _is_1d(each)]
    conversions = [each for each in pieces if each.name in converting]
    conversion_ns = sum(each.ns for each in conversions)
    if conversion_ns < _SMALLEST_CONVERSION_SHARE * sum(each.ns for each in excerpt.pieces):
        return None
    others = [each for each in pieces if each.name in for_nchw]
    fields = weigh(
        excerpt, [SpeedUp(conversions, *_CONVERSIONS_GONE), SpeedUp(others, *_NHWC_KERNELS)]
    )
    if not fields:
        return None
    return LayoutConversions(
        conversion_ns=fields["kernel_ns"]
        * conversion_ns
        // (conversion_ns + sum(each.ns for each in others)),
        is_3d=2 * sum(each.ns for each in conversions if _layer_type(each).endswith("3d"))
        > conversion_ns,
        **fields,
    )


def _is_1d(piece: Piece) -> bool:
    has_three_axes = re.match(r"\w+\[\d+,\d+,\d+\]", piece.origin.inputs or "")
    return _layer_type(piece).endswith("1d") or bool(has_three_axes)


def _layer_type(piece: Piece) -> str:
    return (piece.origin.layer[-1].type or "") if piece.origin.layer else ""
