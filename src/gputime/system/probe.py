"""Asks questions of NVIDIA's libraries from a safe distance."""

import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

_SCRIPT = ("-I", "-S", str(Path(__file__).with_name("probe_script.py")))
_TIME_LIMIT_S = 10.0


class Answer(Struct, frozen=True):
    error: str | None = None


class DriverAnswer(Answer, frozen=True):
    path: str = ""
    result: int = 0
    cuda: int = 0  # 12040 is CUDA 12.4


class Gpu(Struct, frozen=True):
    name: str
    capability: tuple[int, int]
    mig: bool = False


class GpusAnswer(Answer, frozen=True):
    release: str | None = None
    gpus: list[Gpu] = []


class CuptiAnswer(Answer, frozen=True):
    result: int = 0
    api_version: int = 0
    missing: list[str] = []


_A = TypeVar("_A", bound=Answer)


class Probe(Generic[_A]):
    """Starts at once, so that several can run side by side."""

    def __init__(
        self,
        kind: type[_A],
        environment: Mapping[str, str],
        *question: str,
        script: tuple[str, ...] = _SCRIPT,
        limit_s: float | None = None,
    ) -> None:
        self._kind = kind
        self._limit_s = limit_s or _TIME_LIMIT_S
        self._deadline = time.monotonic() + self._limit_s
        self._answer: _A | None = None
        self._process = subprocess.Popen(
            [sys.executable, *script, *question],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def answer(self) -> _A:
        if self._answer is None:
            self._answer = self._wait()
        return self._answer

    def abandon(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # one that hangs in the driver cannot be killed
            self._process.communicate(timeout=1)

    def _wait(self) -> _A:
        try:
            output, _ = self._process.communicate(
                timeout=max(0.1, self._deadline - time.monotonic())
            )
            return msgspec.json.decode(output, type=self._kind)
        except subprocess.TimeoutExpired:
            self.abandon()
            return self._kind(error=f"it did not answer within {self._limit_s:g} s")
        except msgspec.MsgspecError:
            status = self._process.returncode
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return self._kind(error=f"it crashed when probed ({ending})")
