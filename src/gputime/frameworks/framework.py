"""The facts that a module of this package can state about its framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class KernelKind(StrEnum):
    """What a kernel does. A name that fits several kinds gets the first of them in this order."""

    COMMUNICATION = "communication"
    ATTENTION = "attention"
    LAYOUT = "layout"
    CONVOLUTION = "convolution"
    MATRIX_PRODUCT = "matrix product"
    FFT = "fft"
    NORMALIZATION = "normalization"
    SOFTMAX = "softmax"
    OPTIMIZER = "optimizer"
    SORT_OR_SCAN = "sort or scan"
    REDUCTION = "reduction"
    INDEXING = "indexing"
    CAST_OR_COPY = "cast or copy"
    ELEMENTWISE = "elementwise"
    OTHER = "other"


class Phase(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMIZER = "optimizer"
    OTHER = "other"


class Chore(StrEnum):
    """Work of the CPU that is known by the library code that does it."""

    COMPILING = "compiling"
    DATA_LOADING = "data_loading"
    FILE_IO = "file_io"
    LOADING_WEIGHTS = "loading_weights"
    STARTING_CUDA = "starting_cuda"
    IMPORTING = "importing"


class ChoreFrames(NamedTuple):
    chore: Chore
    name: str  # as a report calls it, such as "torch.save"
    frames: str  # a regular expression for FILE:FUNCTION


@dataclass(frozen=True)
class Framework:
    """Describes how to recognise one framework's files, libraries and kernels.

    Every field except `name` is optional, and holds regular expressions.
    """

    name: str
    # Its Python packages, whose lines are never shown as the user's.
    packages: str | None = None
    # The files that it writes while the program runs, and its own files that run such code.
    generated_files: str | None = None
    code_runners: str | None = None
    # Its shared libraries, by the start of their file names.
    libraries: str | None = None
    # Its kernels, and what they do, by their names without the parameters.
    kernels: str | None = None
    kernel_kinds: Mapping[KernelKind, str] = field(default_factory=dict)
    # Kernels which show that the program is written in it, and so uses its caching allocator.
    telltale_kernels: str | None = None
    # The frames, written as FILE:FUNCTION, under which its autotuner tries out kernels.
    autotuner_frames: str | None = None
    # If several of these fit one frame, the first counts.
    chores: tuple[ChoreFrames, ...] = ()
