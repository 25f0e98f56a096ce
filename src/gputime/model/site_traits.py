"""What is known about each site of launches, as far as it helps to tell a step from other loops."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gputime.frameworks import pytorch
from gputime.frameworks.framework import KernelKind, Phase
from gputime.model.arrays import number_groups, sums_in_groups
from gputime.model.events import NONE
from gputime.model.kernel_kinds import is_vendor_kernel, kernel_kind
from gputime.model.labels import WorkLabel
from gputime.model.launch_order import Sites
from gputime.model.origins import OriginMap
from gputime.profile.columns import Numbers

# Libraries choose among many kernels for these, by the shape of the inputs.
_CHOSEN_BY_SHAPE = (
    KernelKind.MATRIX_PRODUCT,
    KernelKind.CONVOLUTION,
    KernelKind.ATTENTION,
    KernelKind.LAYOUT,
)
# One call into a library runs several passes of these.
_IN_PASSES = (KernelKind.SORT_OR_SCAN, KernelKind.FFT, KernelKind.REDUCTION, KernelKind.OTHER)
_COPY_WEIGHT = 0.001


@dataclass(frozen=True)
class SiteTraits:
    """Each array has a value for each site."""

    weights: Numbers  # of one launch: its share of the run's kernels and of their time
    families: Numbers  # equal for sites that stand in for each other when shapes vary
    layers: Numbers  # equal for sites in the same layer, or NONE
    is_kernel: Numbers
    is_graph: Numbers
    is_optimizer: Numbers
    is_transfer: Numbers  # between the CPU and the GPU
    is_download: Numbers
    may_be_a_pass: Numbers
    first_positions: Numbers

    @classmethod
    def of(cls, sites: Sites, labels: Mapping[int, WorkLabel], origins: OriginMap) -> "SiteTraits":
        own = [labels[id] for id in sites.labels.tolist()]
        stacks = sites.stacks.tolist()
        by_stack = {stack: origins.of(stack) for stack in set(stacks)}
        sources = [by_stack[stack] for stack in stacks]
        # Each recompilation writes a new file, and so gives the same line of the model a new stack.
        places = [by_stack[each] if origins.is_compiled(each) else each for each in stacks]
        is_graph = sites.is_graph.astype(bool)
        is_kernel = is_graph | np.array([each.kind in ("kernel", "graph") for each in own], bool)
        is_set_up = np.array([each.is_set_up for each in sources], bool)

        def numbered(keys: list[object]) -> Numbers:
            numbers: dict[object, int] = {(): NONE}
            return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

        def outside_graphs(values: list[bool]) -> Numbers:
            return np.asarray(np.array(values, bool) & ~is_graph)

        return cls(
            weights=_weights(sites, is_kernel, is_set_up),
            families=numbered(
                [_family(*each) for each in zip(own, places, is_graph.tolist(), strict=True)]
            ),
            layers=numbered([each.layer for each in sources]),
            is_kernel=is_kernel,
            is_graph=is_graph,
            is_optimizer=outside_graphs(
                [
                    origin.phase == Phase.OPTIMIZER
                    or (not origin.line and bool(pytorch.OPTIMIZER_KERNELS.search(label.name)))
                    for origin, label in zip(sources, own, strict=True)
                ]
            ),
            is_transfer=outside_graphs([each.direction in ("HtoD", "DtoH") for each in own]),
            is_download=outside_graphs([each.direction == "DtoH" for each in own]),
            may_be_a_pass=outside_graphs(
                [
                    is_vendor_kernel(each.name) and kernel_kind(each.name) in _IN_PASSES
                    for each in own
                ]
            ),
            first_positions=sites.positions,
        )


def _family(label: WorkLabel, place: object, is_graph: bool) -> object:
    if is_graph:
        return place, "graph"
    return place, kind if (kind := kernel_kind(label.name)) in _CHOSEN_BY_SHAPE else label.name


def _weights(sites: Sites, is_kernel: Numbers, is_set_up: Numbers) -> Numbers:
    """Copies weigh almost nothing, since uploading a model is a long loop but not the program's work."""
    scale = np.where(is_set_up, 0, np.where(is_kernel, 1, _COPY_WEIGHT))
    pieces, ns = sites.pieces * scale, sites.ns * scale
    shares = pieces / (pieces.sum() or 1) + ns / (ns.sum() or 1)
    # The graphs that one stack launches share the weight of their nodes.
    groups, count = number_groups([np.where(sites.is_graph, sites.stacks, sites.ids)])
    launches = np.maximum(1, sums_in_groups(groups, count, sites.launches))
    return np.asarray((sums_in_groups(groups, count, shares) / launches)[groups])
