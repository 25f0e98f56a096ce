"""Loads the collector into another process. sampler/injection.cpp says how, and why that is safe."""

import ctypes
import errno
import mmap
import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from gputime.errors import GputimeError
from gputime.recording.descendants import read_proc
from gputime.recording.environment import native_library

START_UNDER_GPUTIME = (
    "Start the program with `gputime --paused PROGRAM` instead, and use `gputime start`."
)

_FUNCTIONS = ("pthread_create", "dlopen", "dlsym")
_GLIBC = re.compile(r"/lib(c|dl|pthread)(-2\.\d+)?\.so[.\d]*$")
_NEVER_UNLOADED = re.compile(r"/(lib(c|m|dl|pthread|rt|cuda)(-2\.\d+)?\.so|ld-)[^/]*$")
# poll, select, nanosleep, restart_syscall, clock_nanosleep, pselect6 and ppoll. An allocator or the
# loader makes none of these with its lock held, and each can go on after a stop.
_SLEEPING_CALLS = (7, 23, 35, 219, 230, 270, 271)
_DRIVERS_THREAD = b"cuda-EvtHandlr"
_PATIENCE_S = 5


class Mapping(NamedTuple):
    start: int
    end: int
    is_code: bool
    offset: int
    path: str


class _Request(ctypes.Structure):
    _fields_ = (
        ("functions", ctypes.c_uint64 * len(_FUNCTIONS)),
        *((name, ctypes.c_uint64) for name in ("spare_code", "spare_bytes")),
        *((name, ctypes.c_char_p) for name in ("library", "profile")),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("sleeping_calls", "libc_code")),
        *((name, ctypes.c_uint64) for name in ("sleeping_call_count", "libc_code_count")),
    )


def mappings_of(pid: int) -> list[Mapping]:
    """Returns the files that the process has mapped."""
    if not (text := read_proc(pid, "maps")):
        raise permission_refusal(pid)
    rows = (line.split(maxsplit=5) for line in os.fsdecode(text).splitlines())
    return [
        Mapping(
            int(span.split("-")[0], 16),
            int(span.split("-")[1], 16),
            "x" in access,
            int(offset, 16),
            path[0],
        )
        for span, access, offset, _, _, *path in rows
        if path and path[0].startswith("/")
    ]


def permission_refusal(pid: int) -> GputimeError:
    scope = 0
    with suppress(OSError, ValueError):
        scope = int(Path("/proc/sys/kernel/yama/ptrace_scope").read_bytes())
    return GputimeError(
        f"The system does not let a debugger attach to process {pid}"
        + (f": kernel.yama.ptrace_scope is {scope}." if scope else "."),
        "An administrator could set that to 0, or grant CAP_SYS_PTRACE. Docker needs --cap-add SYS_PTRACE. "
        f"{START_UNDER_GPUTIME}",
    )


def inject(pid: int, collector: Path, profile: Path) -> None:
    """Returns once the thread that loads the collector is on its way."""
    if platform.machine() != "x86_64" or not (sampler := native_library("sampler")):
        raise GputimeError("Attaching works only on x86-64.", START_UNDER_GPUTIME)
    request, library = _request(mappings_of(pid), collector, profile), ctypes.CDLL(str(sampler))
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        for thread in _sleeping_threads(pid):
            match library.gputime_inject(thread, ctypes.byref(request)):
                case 0:
                    return
                case errno.EPERM | errno.EACCES:
                    raise permission_refusal(pid)
                case errno.ENAMETOOLONG:
                    raise GputimeError(
                        f"The path {profile} is too long to pass.", "Name a shorter one with -o."
                    )
        time.sleep(0.01)
    raise GputimeError(
        f"For {_PATIENCE_S} s, no thread of process {pid} slept at a point where loading is safe.",
        f"If it is stopped, let it go on. {START_UNDER_GPUTIME}",
    )


def _sleeping_threads(pid: int) -> Iterator[int]:
    """The driver's own thread is the best, since the program cannot notice that it was away."""
    threads = [int(each.name) for each in Path(f"/proc/{pid}/task").glob("[0-9]*")]
    drivers = {
        each
        for each in threads
        if (read_proc(pid, f"task/{each}/comm") or b"").strip() == _DRIVERS_THREAD
    }
    for thread in sorted(threads, key=lambda each: (each not in drivers, each == pid)):
        call = (read_proc(pid, f"task/{thread}/syscall") or b"").partition(b" ")[0]
        # A stop would make some other calls fail, so only those that are known to be safe are tried.
        if thread in drivers or (call.isdigit() and int(call) in _SLEEPING_CALLS):
            yield thread


def _request(mappings: list[Mapping], collector: Path, profile: Path) -> _Request:
    functions: dict[str, int] = {}
    spares: list[tuple[int, int]] = []
    for base in (
        each for each in mappings if each.offset == 0 and _NEVER_UNLOADED.search(each.path)
    ):
        with suppress(OSError, ELFError), Path(base.path).open("rb") as file:
            elf = ELFFile(file)
            spares += _spare_code(elf, base, mappings)
            table = elf.get_section_by_name(".dynsym") if _GLIBC.search(base.path) else None
            functions |= {
                each.name: base.start + each["st_value"]
                for each in (table.iter_symbols() if isinstance(table, SymbolTableSection) else ())
                if each.name in _FUNCTIONS and each["st_shndx"] != "SHN_UNDEF"
            }
    if len(functions) < len(_FUNCTIONS) or not spares:
        raise GputimeError(
            "The process does not use glibc, or its glibc has been replaced on disk since it started.",
            START_UNDER_GPUTIME,
        )
    code = [
        edge for each in mappings if each.is_code and _GLIBC.search(each.path) for edge in each[:2]
    ]
    spare_bytes, spare_code = max(spares)
    return _Request(
        tuple(map(functions.get, _FUNCTIONS)),
        spare_code,
        spare_bytes,
        os.fsencode(collector),
        os.fsencode(profile),
        (ctypes.c_int64 * len(_SLEEPING_CALLS))(*_SLEEPING_CALLS),
        (ctypes.c_int64 * len(code))(*code),
        len(_SLEEPING_CALLS),
        len(code) // 2,
    )


def _spare_code(elf: ELFFile, base: Mapping, mappings: list[Mapping]) -> Iterator[tuple[int, int]]:
    """Yields the size and the address of what is left of the last page of a library's code."""
    for segment in elf.iter_segments("PT_LOAD"):
        start = -(-(base.start + segment["p_vaddr"] + segment["p_memsz"]) // 16) * 16
        size = -start % mmap.PAGESIZE
        if any(
            each.is_code and each.path == base.path and each.end == start + size
            for each in mappings
        ):
            yield size, start
