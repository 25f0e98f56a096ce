"""What a kernel does and whose code it is, judged by its name."""

import re
from functools import lru_cache

from gputime.frameworks.framework import KernelKind
from gputime.frameworks.known import FRAMEWORKS, any_of
from gputime.profile.database import literal
from gputime.symbols.spelling import without_signature

_VENDOR_KERNEL = any_of(each.kernels for each in FRAMEWORKS)
_PATTERNS = {
    kind: any_of(each.kernel_kinds.get(kind) for each in FRAMEWORKS) for kind in KernelKind
}

IS_COMMUNICATION_SQL = f"regexp_matches(name, {literal(_PATTERNS[KernelKind.COMMUNICATION])})"


@lru_cache(maxsize=1 << 14)
def is_communication(name: str) -> bool:
    return bool(re.search(_PATTERNS[KernelKind.COMMUNICATION], name))


@lru_cache(maxsize=1 << 14)
def is_vendor_kernel(name: str) -> bool:
    """Returns whether the kernel is a library's, so that the user chooses neither its code nor its grid."""
    return bool(re.search(_VENDOR_KERNEL, without_signature(name)))


@lru_cache(maxsize=1 << 14)
def kernel_kind(name: str) -> KernelKind:
    """Returns what a library's kernel does. The name of a user's kernel proves nothing, so that is OTHER."""
    if not is_vendor_kernel(name):
        return KernelKind.OTHER
    bare = without_signature(name)
    return next(
        (kind for kind, each in _PATTERNS.items() if re.search(each, bare)), KernelKind.OTHER
    )


def work_kind_name(kind: str, name: str) -> str:
    """Returns what a kernel does, or for other GPU work `memcpy`, `memset`, `migration` or `graph`."""
    if kind == "kernel":
        return kernel_kind(name).value
    if kind == "copy":
        return "migration" if name.startswith("migration") else "memcpy"
    return kind
