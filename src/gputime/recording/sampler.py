"""Runs the sampler, a C++ library that reads the job's stacks from a thread of the launcher."""

import ctypes
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation
from gputime.recording.environment import native_library

_SHARE_OF_MAX_SIZE = 10  # a tenth


class _Request(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_char_p) for name in ("folder", "launcher")),
        *(
            (name, ctypes.c_int64)
            for name in (
                "origin_unix_ns",
                "delay_ns",
                "duration_ns",
                "every_ns",
                "most_bytes",
                "wants_native",
            )
        ),
    )


class Sampler:
    """It does nothing with `--stacks none`, on Windows, or if it lacks memory or a thread."""

    def __init__(self, profile: Path, invocation: Invocation, origin_unix_ns: int) -> None:
        self._handle: ctypes.c_void_p | None = None
        self._pids: set[int] = set()
        options, path = invocation.options, native_library("sampler")
        if options.stacks == "none" or not path:
            return
        since_launch_ns = time.time_ns() - origin_unix_ns - invocation.start_ns
        request = _Request(
            os.fsencode(layout.samples_folder(profile, invocation.id)),
            invocation.id.encode(),
            origin_unix_ns,
            max(0, options.delay_ns - since_launch_ns),
            options.duration_ns,
            options.every_ns,
            -(-options.max_bytes // _SHARE_OF_MAX_SIZE),
            options.stacks == "native",
        )
        with suppress(OSError):
            self._library = ctypes.CDLL(str(path))
            self._library.gputime_start_sampling.restype = ctypes.c_void_p
            if address := self._library.gputime_start_sampling(ctypes.byref(request)):
                self._handle = ctypes.c_void_p(address)

    def follow(self, pids: Collection[int]) -> None:
        if self._handle and self._pids != set(pids):
            self._pids = set(pids)
            array = (ctypes.c_int * len(pids))(*pids)
            self._library.gputime_sample_processes(self._handle, array, len(pids))

    def close(self) -> None:
        if handle := self._handle:
            self._handle = None
            self._library.gputime_stop_sampling(handle)
