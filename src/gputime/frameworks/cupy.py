"""CuPy, and the other Python packages for arrays and raw CUDA."""

from gputime.frameworks.framework import Framework, KernelKind

FRAMEWORK = Framework(
    "CuPy",
    packages=r"cupy\w*|numba\w*|numpy|cuda|nvtx",
    kernels=r"(^|\s)cupy_",
    kernel_kinds={
        KernelKind.REDUCTION: r"^cupy_(sum|mean|prod|(arg)?(min|max)|var|any|all)(_|$)",
        KernelKind.INDEXING: r"^cupy_(take|scatter|getitem)",
        KernelKind.CAST_OR_COPY: r"^cupy_(copy|concatenate)",
        KernelKind.ELEMENTWISE: r"^cupy_\w+__\w",
    },
    telltale_kernels="^cupy_",
)

EAGER_KERNELS = "^cupy_"  # cupy.fuse names a kernel after the user's function
