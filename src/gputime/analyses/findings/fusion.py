"""Findings about kernels that hand large tensors to each other through memory, which one kernel could avoid."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from gputime.analyses.findings.excerpt import Excerpt, Piece
from gputime.analyses.findings.gain import SlowKernels, SpeedUp, could_matter, kernel_names, weigh
from gputime.frameworks import cupy, pytorch, slow_kernels
from gputime.frameworks.framework import KernelKind, Phase
from gputime.frameworks.whose_code import package_of
from gputime.model.kernel_kinds import kernel_kind

_LIGHT = (KernelKind.ELEMENTWISE, KernelKind.CAST_OR_COPY, KernelKind.REDUCTION)
_EAGER_KERNEL = re.compile(f"{pytorch.EAGER_KERNELS}|{cupy.EAGER_KERNELS}")
_FARTHEST_PRODUCT = 14  # kernels from the softmax
_SMALLEST_SOFTMAX_SHARE = 0.25  # of the products' time; a router's softmax is far smaller
# Its time, at worst and at best, in units of the products that it replaces.
_FUSED_ATTENTION = (2.0, 0.5)
_SHORTEST_CHAIN = 3
_NOTABLE = 0.2  # of a chain's longest kernel; smaller ones work on statistics, not on the tensor
_SHORTEST_BOUND_NS = 5_000  # a shorter kernel is limited by its latency, and not by memory
_FUSED_OPTIMIZER = (1.4, 4.0)


class Attention(Enum):
    """How the program computes it, which decides the fix."""

    BY_HAND = auto()
    TRANSFORMERS = auto()
    MULTIHEAD_MODULE = auto()
    MATH_FALLBACK = auto()


@dataclass(frozen=True, kw_only=True)
class UnfusedAttention(SlowKernels):
    way: Attention


@dataclass(frozen=True, kw_only=True)
class UnfusedElementwise(SlowKernels):
    longest_chain: int
    is_in_generate: bool = False


@dataclass(frozen=True, kw_only=True)
class UnfusedOptimizer(SlowKernels):
    has_fused_form: bool | None  # None if it is not known which optimizer it is


def unfused_attention(excerpt: Excerpt) -> UnfusedAttention | None:
    speed_ups = []
    for block in _attention_blocks(excerpt):
        ns, product_ns = _ns(block), _ns([each for each in block if _is_product(each)])
        least, most = (max(1, ns / (each * product_ns)) for each in _FUSED_ATTENTION)
        speed_ups.append(SpeedUp(block, least, most, merges_launches=True))
    if not (speed_ups and (fields := weigh(excerpt, speed_ups))):
        return None
    return UnfusedAttention(
        way=_way(max((each.pieces for each in speed_ups), key=_ns), speed_ups), **fields
    )


def attention_rows(excerpt: Excerpt) -> set[int]:
    return {each.row for block in _attention_blocks(excerpt) for each in block}


def _attention_blocks(excerpt: Excerpt) -> list[list[Piece]]:
    """Returns each softmax that lies between products of activations, with those and all between them."""
    if not any(map(slow_kernels.is_plain_softmax, kernel_names(excerpt.subject))):
        return []
    forward: list[list[Piece]] = []
    backward: list[list[Piece]] = []
    for stream in excerpt.streams:
        for place, piece in enumerate(stream):
            if not slow_kernels.is_plain_softmax(piece.name):
                continue
            is_backward = slow_kernels.is_backward_softmax(piece.name)
            products = 2 if is_backward else 1  # each product has two gradients
            before = _up_to_products(
                stream[max(0, place - _FARTHEST_PRODUCT) : place][::-1], products
            )
            after = _up_to_products(stream[place + 1 : place + 1 + _FARTHEST_PRODUCT], products)
            block = [*reversed(before), piece, *after]
            product_ns = _ns([each for each in block if _is_product(each)])
            if (
                before
                and after
                and _ns(block) - product_ns >= _SMALLEST_SOFTMAX_SHARE * product_ns > 0
            ):
                (backward if is_backward else forward).append(block)
    return forward + backward if forward else []


def _up_to_products(pieces: Sequence[Piece], wanted: int) -> Sequence[Piece]:
    """Returns the first pieces, up to the last of at most that many products, if only light ones lie between."""
    ends = []
    for place, piece in enumerate(pieces):
        if _is_product(piece) and not _has_weights(piece):
            ends.append(place + 1)
        elif not _is_light(piece) or slow_kernels.is_plain_softmax(piece.name):
            break
        if len(ends) == wanted:
            break
    return pieces[: max(ends, default=0)]


def _has_weights(piece: Piece) -> bool:
    layer = piece.origin.layer[-1].type if piece.origin.layer else None
    operator = (piece.origin.operator or "").removeprefix("aten::")
    return (
        "Linear" in (layer or "") or operator in ("mm", "addmm", "linear") or "_bias_" in piece.name
    )


def _way(block: Sequence[Piece], speed_ups: Sequence[SpeedUp]) -> Attention:
    if any(
        slow_kernels.SAFE_SOFTMAX_KERNEL in piece.name
        for each in speed_ups
        for piece in each.pieces
    ):
        return Attention.MATH_FALLBACK
    origin = next(each for each in block if slow_kernels.is_plain_softmax(each.name)).origin
    if origin.layer and origin.layer[-1].type == "MultiheadAttention":
        return Attention.MULTIHEAD_MODULE
    file = origin.library_line.file if origin.library_line else ""
    is_transformers = package_of(file) == "transformers" or file.startswith("transformers/")
    return Attention.TRANSFORMERS if is_transformers else Attention.BY_HAND


def unfused_elementwise(excerpt: Excerpt) -> UnfusedElementwise | None:
    if not _has_much_eager_work(excerpt):
        return None
    in_attention, is_compiled = (
        attention_rows(excerpt),
        excerpt.subject.process.model.origins.is_compiled,
    )
    speed_ups, longest_chain = [], 0
    for chain in _chains(
        excerpt,
        lambda each: (
            not (_is_optimizer(each) or each.row in in_attention or is_compiled(each.stack))
        ),
    ):
        ns, longest_ns = _ns(chain), max(each.ns for each in chain)
        passes = [
            each.name for each in chain if each.ns >= max(_NOTABLE * longest_ns, _SHORTEST_BOUND_NS)
        ]
        # The same kernel again and again works on different tensors, so there is nothing to fuse.
        if len(passes) >= _SHORTEST_CHAIN and len(set(passes)) > 1:
            # At best the chain becomes one pass over memory. At worst it has several inputs and outputs.
            worst_ns = min(0.8 * ns, max(0.5 * ns, 2.5 * longest_ns))
            speed_ups.append(
                SpeedUp(chain, ns / worst_ns, ns / (0.7 * longest_ns), merges_launches=True)
            )
            longest_chain = max(longest_chain, len(passes))
    fields = weigh(excerpt, speed_ups) if speed_ups else None
    if not fields:
        return None
    return UnfusedElementwise(
        longest_chain=longest_chain, is_in_generate=excerpt.subject.is_in_generate, **fields
    )


def unfused_optimizer(excerpt: Excerpt) -> UnfusedOptimizer | None:
    if not _has_much_eager_work(excerpt):
        return None
    chains = [
        chain
        for chain in _chains(excerpt, _is_optimizer)
        if len({each.name for each in chain if each.kind == KernelKind.ELEMENTWISE})
        >= _SHORTEST_CHAIN
    ]
    speed_ups = [SpeedUp(each, *_FUSED_OPTIMIZER, merges_launches=True) for each in chains]
    if not (speed_ups and (fields := weigh(excerpt, speed_ups))):
        return None
    line = max(
        (each for chain in chains for each in chain), key=lambda each: each.ns
    ).origin.library_line
    return UnfusedOptimizer(
        has_fused_form=pytorch.has_fused_optimizer(line.file) if line else None, **fields
    )


def _has_much_eager_work(excerpt: Excerpt) -> bool:
    names = kernel_names(excerpt.subject)
    return could_matter(
        excerpt.subject,
        {name for name in names if kernel_kind(name) in _LIGHT and _EAGER_KERNEL.search(name)},
    )


def _chains(excerpt: Excerpt, is_wanted: Callable[[Piece], bool]) -> Iterator[list[Piece]]:
    """Yields the runs of light kernels, in one phase, that an eager framework launched one by one."""

    def phase_if_linked(piece: Piece) -> Phase | None:
        is_eager = piece.kind is None or _EAGER_KERNEL.search(piece.name)
        return piece.origin.phase if is_eager and _is_light(piece) and is_wanted(piece) else None

    for stream in excerpt.streams:
        yield from (list(chain) for phase, chain in groupby(stream, phase_if_linked) if phase)


def _is_optimizer(piece: Piece) -> bool:
    return piece.origin.phase == Phase.OPTIMIZER or bool(
        pytorch.OPTIMIZER_KERNELS.search(piece.name)
    )


def _is_product(piece: Piece) -> bool:
    return piece.kind == KernelKind.MATRIX_PRODUCT


def _is_light(piece: Piece) -> bool:
    """Returns whether it only passes over its tensors. Pooling is a reduction that no compiler fuses so."""
    return piece.label.direction == "DtoD" or (piece.kind in _LIGHT and "_pool" not in piece.name)


def _ns(pieces: Sequence[Piece]) -> int:
    return sum(each.ns for each in pieces)
