import ctypes
from collections.abc import Callable
from functools import cache, lru_cache

_MAX_SYMBOL_LENGTH = 16_384


@lru_cache(maxsize=1 << 14)
def demangle(symbol: str) -> str:
    """Returns the demangled C++ name, or the symbol itself if it cannot be demangled.

    GNU's demangler is tried first, because its spelling is the one in compilers' messages and in
    torch.profiler. It refuses symbols over 1,024 characters, which CUTLASS has; LLVM's demangler
    takes those.
    """
    if not symbol.startswith("_Z") or len(symbol) > _MAX_SYMBOL_LENGTH or "\0" in symbol:
        return symbol
    return _gnu_demangler()(symbol) or _llvm_demangle(symbol) or symbol


def _llvm_demangle(symbol: str) -> str | None:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(symbol)
    except ValueError:
        return None


@cache
def _gnu_demangler() -> Callable[[str], str | None]:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda symbol: None
    function = library["__cxa_demangle"]
    function.restype = ctypes.c_void_p

    def call(symbol: str) -> str | None:
        address = function(symbol.encode(errors="replace"), None, None, None)
        if not address:
            return None
        name = ctypes.string_at(address).decode(errors="replace")
        library.free(ctypes.c_void_p(address))
        return name

    return call
