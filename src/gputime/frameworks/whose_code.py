"""Tells the user's source files and binaries from other people's."""

import re
import sys
from functools import cache

from gputime.frameworks import pytorch
from gputime.frameworks.known import FRAMEWORKS, any_of

_PACKAGES = any_of(each.packages for each in FRAMEWORKS)
_FRAMEWORK_FILE = re.compile(
    rf"(^|-packages/)({_PACKAGES})/|/lib/python3[^/]*/(?!\w+-packages)|^<(?!string>|stdin>|ipython)"
    rf"|{any_of(each.generated_files for each in FRAMEWORKS)}"
    r"|/gputime/(demo/driver|recording/memory_hook)\.py|/bin/[^/.]+$|^__init__$"
    r"|^\w:.*/[Ll]ib/(?!site-packages)|/Scripts/[^/]+\.exe/"
)
# Folders are matched whole: /usr/local/cuda-samples and /library hold the user's programs.
_TOOLKIT = r"cuda(-[\d.]+)?/(?!samples/)"
_LIBRARY_FILE = re.compile(
    rf"-packages/|^/usr/(local/)?(include/|lib(32|64|exec)?/|{_TOOLKIT})|/targets/[^/]+/include/"
    r"|/include/(c\+\+|crt|cccl|thrust|cub)/|/include/cuda[\w/]*(\.h(pp)?)?$|tmpxft_|\.stub\.c$"
)
_CUDA_MODULE = re.compile(r"/(libgputime_|libcupti|libcuda\.|libcudart)[^/]*$")
_LIBRARY_MODULE = re.compile(
    rf"-packages/|/lib/python3|^/(usr/)?(local/)?(lib(32|64|exec)?/|{_TOOLKIT})|/(lib)?python[\d.]*(\.so[^/]*)?$"
    rf"|/lib({any_of(each.libraries for each in FRAMEWORKS)}|gomp|ffi|stdc\+\+|gfortran|c[.-])[^/]*$"
)


@cache
def is_framework_file(path: str) -> bool:
    """Returns whether the file is part of Python itself or of a GPU framework.

    Such a file is never the place to look, even if the user's whole program is an installed package.
    """
    path = path.replace("\\", "/")  # in other tools' files from Windows
    top = path.partition("/")[0].removesuffix(".py")  # torch.profiler strips the install folder
    return bool(_FRAMEWORK_FILE.search(path)) or top in sys.stdlib_module_names


@cache
def holds_models(path: str) -> bool:
    """Returns whether a library's file may define a model, unlike those of the framework that runs it."""
    return not is_framework_file(path) or bool(re.search(pytorch.MODEL_PACKAGES, path))


@cache
def is_library_file(path: str) -> bool:
    return is_framework_file(path) or bool(_LIBRARY_FILE.search(path.replace("\\", "/")))


def is_cuda_module(path: str) -> bool:
    return bool(_CUDA_MODULE.search(path))


@cache
def is_library_module(path: str) -> bool:
    return is_cuda_module(path) or bool(_LIBRARY_MODULE.search(path))


@cache
def package_of(path: str) -> str | None:
    """Returns `torch` for a file of that package, and None for the user's files."""
    found = re.search(r".*(?:-packages|/lib/python3[^/]*)/(\w+)|^<frozen (\w+)", path)
    return (found[1] or found[2]) if found else None
