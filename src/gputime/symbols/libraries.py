"""Tells the user's code from other people's."""

import re
import sys

_FRAMEWORKS = r"torch\w*|triton|jax\w*|cupy\w*|numba\w*|cuda|tensorflow|keras|flax|nvtx|numpy"
_FRAMEWORK_FILE = re.compile(
    rf"(^|-packages/)({_FRAMEWORKS})/|/lib/python3[^/]*/(?!\w+-packages)|^<(?!string>|stdin>|ipython)"
    r"|torchinductor_|/gputime/demo/driver\.py|/bin/[^/.]+$"
    r"|^\w:.*/[Ll]ib/(?!site-packages)|/Scripts/[^/]+\.exe/"
)
_LIBRARY_FILE = re.compile(
    r"-packages/|^/usr/(local/)?(include|lib|cuda)|/targets/[^/]+/include/|/include/(c\+\+|crt|cccl|thrust|cub)/"
    r"|/include/cuda[\w/]*(\.h(pp)?)?$|tmpxft_|\.stub\.c$"
)
_CUDA_MODULE = re.compile(r"/(libgputime_|libcupti|libcuda\.|libcudart)[^/]*$")
_LIBRARY_MODULE = re.compile(
    r"-packages/|/lib/python3|^/(usr/)?(local/)?(lib|cuda)|/(lib)?python[\d.]*(\.so[^/]*)?$"
    r"|/lib(cu(blas|dnn|fft|rand|solver|sparse|tensor)|nccl|nv|gomp|ffi|stdc\+\+|gfortran|mpi|c[.-])[^/]*$"
)
_VENDOR_KERNEL = re.compile(
    r"\b(at|at_cuda_detail|c10|cutlass\w*|cudnn\w*|cask\w*|cub|thrust|\w*flash\w*|Eigen|xla|stream_executor"
    r"|tensorflow|cublas\w*|cusparse|fbgemm_gpu|transformer_engine)::|cutlass|cublas|cudnn|nccl|nvjet|xmma"
    r"|fmha_|(^|\s)(ampere|volta|turing|maxwell|hopper|sm\d+|Cijk|cupy|triton_(poi|red|per|tem))_"
    r"|gem[mv]\w*_kernel|splitKreduce|_fft\b|_fusion(_\w+)?$"
)
COMMUNICATION_KERNEL = r"^(void )?(nccl|rccl|mscclKernel)"


def is_framework_file(path: str) -> bool:
    """Of Python itself or a GPU framework: never the place to look, even in an installed program."""
    path = path.replace("\\", "/")  # in other tools' files from Windows
    top = path.partition("/")[0].removesuffix(".py")  # torch.profiler strips the install folder
    return bool(_FRAMEWORK_FILE.search(path)) or top in sys.stdlib_module_names


def is_library_file(path: str) -> bool:
    return is_framework_file(path) or bool(_LIBRARY_FILE.search(path.replace("\\", "/")))


def generates_code(path: str) -> bool:
    return bool(re.search(r"torch._inductor.|triton.runtime.", path))


def is_cuda_module(path: str) -> bool:
    return bool(_CUDA_MODULE.search(path))


def is_library_module(path: str) -> bool:
    return is_cuda_module(path) or bool(_LIBRARY_MODULE.search(path))


def is_vendor_kernel(name: str) -> bool:
    """One whose launch shape and code the user does not choose."""
    return bool(_VENDOR_KERNEL.search(name.partition("(")[0] or name))
