"""Decides which CUPTI a recording uses, or why none will do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.profile.metadata import Problem
from gputime.system import compatibility
from gputime.system.compatibility import cuda_release, cupti_release, dotted
from gputime.system.discovery import Candidate, Version, find_candidates, named_candidate
from gputime.system.probe import CuptiAnswer, DriverAnswer, Gpu, GpusAnswer, Probe

_STUB_LIBRARY = 34


@dataclass(frozen=True)
class Choice:
    path: Path | None
    problem: Problem | None = None


def choose_cupti(
    program: Path | None, environment: Mapping[str, str], named: Path | None
) -> Choice:
    only = [named_candidate(named)] if named else None
    driver_probe, gpus_probe = Probe(DriverAnswer, "driver"), Probe(GpusAnswer, "gpus")
    candidates = only or sorted(
        find_candidates(program, environment), key=_preference, reverse=True
    )
    # The first nearly always wins, so its probe runs beside the driver's.
    probes = {each: Probe(CuptiAnswer, "cupti", str(each.path)) for each in candidates[:1]}
    try:
        driver = driver_probe.answer()
        if problem := _driver_problem(driver):
            return Choice(None, problem)
        driver_cuda, gpus = cuda_release(driver.cuda), gpus_probe.answer().gpus
        objections = {}
        for candidate in candidates:
            objection = compatibility.objection(candidate.version, driver_cuda, gpus)
            if not objection:
                probe = probes.get(candidate) or Probe(CuptiAnswer, "cupti", str(candidate.path))
                objection = _probed_objection(candidate, probe.answer(), driver_cuda, gpus)
            if not objection:
                return Choice(candidate.path)
            objections[candidate] = objection
        return Choice(None, _no_cupti(objections, driver_cuda, gpus))
    finally:
        gpus_probe.abandon()
        for probe in probes.values():
            probe.abandon()


def _preference(candidate: Candidate) -> tuple[bool, bool, Version]:
    is_sound = candidate.version != compatibility.LOSES_KERNELS
    return is_sound, candidate.from_program, candidate.version


def _probed_objection(
    candidate: Candidate, answer: CuptiAnswer, driver_cuda: Version, gpus: Sequence[Gpu]
) -> str | None:
    if answer.error or answer.result:
        return answer.error or f"it answered with error {answer.result}"
    version = max(candidate.version, cupti_release(answer.api_version))
    return compatibility.objection(version, driver_cuda, gpus)


def _driver_problem(driver: DriverAnswer) -> Problem | None:
    if driver.error:
        return Problem(
            "no_driver",
            "No NVIDIA driver was found (libcuda.so.1 does not load), so no GPU work can be recorded.",
            "Run on a machine with an NVIDIA GPU. In a container, add `--gpus all`.",
        )
    if driver.result == _STUB_LIBRARY:
        return Problem(
            "stub_driver",
            f"{driver.path} is the toolkit's stub of the driver, which only serves for linking.",
            f"Take {Path(driver.path).parent} out of LD_LIBRARY_PATH.",
        )
    return None


def _no_cupti(
    objections: Mapping[Candidate, str], driver_cuda: Version, gpus: Sequence[Gpu]
) -> Problem:
    reasons = "".join(f" {each.path}: {why}." for each, why in list(objections.items())[:2])
    wheels = {
        13: "'nvidia-cuda-cupti>=13,<14'",
        12: "nvidia-cuda-cupti-cu12",
        11: "nvidia-cuda-cupti-cu11",
    }
    suitable = (
        wheel
        for major, wheel in wheels.items()
        if not compatibility.objection((major,), driver_cuda, gpus)
    )
    wheel = next(suitable, None)
    return Problem(
        "no_cupti",
        f"No CUPTI suits this driver (CUDA {dotted(driver_cuda)}) and GPU.{reasons}",
        f"Run `pip install {wheel}`." if wheel else "Update the driver, or record with nvprof.",
    )
