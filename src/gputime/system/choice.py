"""Decides which CUPTI a recording uses, or why none will do. `run` and `doctor` both ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.profile.metadata import Problem
from gputime.system import compatibility
from gputime.system.compatibility import cuda_release, cupti_release, dotted
from gputime.system.discovery import Candidate, Version, find_candidates, named_candidate
from gputime.system.places import Machine
from gputime.system.platform_names import DRIVER, NVML
from gputime.system.probe import CuptiAnswer, DriverAnswer, Gpu, GpusAnswer, Probe

_STUB_LIBRARY = 34
_WHEELS = {
    13: "'nvidia-cuda-cupti>=13,<14'",
    12: "nvidia-cuda-cupti-cu12",
    11: "nvidia-cuda-cupti-cu11",
}
_USE_NVPROF = "Or record with that toolkit's `nvprof -o run.nvvp PROGRAM`, and read it with `gputime report run.nvvp`."


@dataclass(frozen=True)
class Verdict:
    candidate: Candidate
    version: Version
    objection: str | None


@dataclass(frozen=True)
class Choice:
    driver: DriverAnswer
    gpus: GpusAnswer
    verdicts: Sequence[Verdict]  # best first
    problem: Problem | None

    @property
    def best(self) -> Verdict | None:
        return next((each for each in self.verdicts if not each.objection), None)

    @property
    def path(self) -> Path | None:
        return self.best.candidate.path if self.best and not self.problem else None


def choose_cupti(
    machine: Machine, program: Path | None, named: Path | None, *, judge_all: bool = False
) -> Choice:
    variables = machine.environment
    override = named or variables.get("GPUTIME_CUPTI")
    only = [named_candidate(Path(override))] if override else None
    driver_probe, gpus_probe = (
        Probe(DriverAnswer, variables, "driver", DRIVER),
        Probe(GpusAnswer, variables, "gpus", NVML),
    )
    candidates = only or sorted(find_candidates(machine, program), key=_preference, reverse=True)

    def probe(candidate: Candidate) -> Probe[CuptiAnswer]:
        return Probe(CuptiAnswer, variables, "cupti", str(candidate.path))

    # The first nearly always wins, so its probe runs beside the driver's.
    probes = {each: probe(each) for each in (candidates if judge_all else candidates[:1])}
    driver, gpus = driver_probe.answer(), gpus_probe.answer()
    problem = _driver_problem(driver)
    driver_cuda = cuda_release(driver.cuda) if driver.cuda and not driver.result else None

    verdicts: list[Verdict] = []
    for candidate in candidates:
        if not judge_all and (problem or any(not each.objection for each in verdicts)):
            break
        objection = compatibility.objection(candidate.version, driver_cuda, gpus.gpus)
        if objection:
            verdicts.append(Verdict(candidate, candidate.version, objection))
        else:
            answer = (probes.get(candidate) or probe(candidate)).answer()
            verdicts.append(_probed(candidate, answer, driver_cuda, gpus.gpus))
    for each in probes.values():
        each.abandon()
    if driver_cuda and not problem and all(each.objection for each in verdicts):
        problem = _no_cupti(verdicts, driver_cuda, gpus.gpus)
    return Choice(driver, gpus, verdicts, problem)


def _preference(candidate: Candidate) -> tuple[bool, bool, Version, bool, Version]:
    version, place = candidate.version, candidate.place
    # A copy whose release is unknown beats another product's of the same major release.
    release = version[:1] if place.is_private else (*version, 0)[:2]
    return (
        version != compatibility.LOSES_KERNELS,
        place.is_programs,
        release,
        not place.is_private,
        version,
    )


def _probed(
    candidate: Candidate, answer: CuptiAnswer, driver_cuda: Version | None, gpus: Sequence[Gpu]
) -> Verdict:
    version = candidate.version
    if answer.error:
        return Verdict(candidate, version, answer.error)
    if answer.missing:
        return Verdict(candidate, version, f"it lacks {', '.join(answer.missing)}")
    if answer.result:  # from 13.3 on, every call fails where there is no driver
        return Verdict(
            candidate, version, f"it answered with error {answer.result}" if driver_cuda else None
        )
    version = max(version, cupti_release(answer.api_version))
    return Verdict(candidate, version, compatibility.objection(version, driver_cuda, gpus))


def _driver_problem(driver: DriverAnswer) -> Problem | None:
    if driver.error:
        absent = "No such file" in driver.error or "Could not find module" in driver.error
        return Problem(
            "no_driver",
            "No NVIDIA driver was found, so no GPU work can be recorded."
            if absent
            else f"The NVIDIA driver does not load: {driver.error}.",
            "Run on a machine with an NVIDIA GPU and its driver. In a container, add `--gpus all`.",
        )
    if driver.result == _STUB_LIBRARY:
        return Problem(
            "stub_driver",
            f"{driver.path} is the toolkit's stub of the driver, which only serves for linking.",
            f"Take {Path(driver.path).parent} out of LD_LIBRARY_PATH.",
        )
    if driver.result or not driver.cuda:
        message = f"{driver.path} gave error {driver.result} when asked for its version."
        return Problem(
            "broken_driver", message, "Check `nvidia-smi`; a reboot finishes a driver update."
        )
    release, oldest = cuda_release(driver.cuda), compatibility.OLDEST_CUPTI[0]
    if release[0] < oldest:
        return Problem(
            "old_driver",
            f"This driver is for CUDA {dotted(release)} (version {driver.cuda}), and gputime needs "
            f"CUDA {oldest}.0 or later.",
            f"Install driver {compatibility.OLDEST_DRIVER_FOR[oldest]} or later. {_USE_NVPROF}",
        )
    return None


def _no_cupti(verdicts: Sequence[Verdict], driver_cuda: Version, gpus: Sequence[Gpu]) -> Problem:
    reasons = "".join(f" {each.candidate.path}: {each.objection}." for each in verdicts[:2])
    suitable = (
        wheel
        for major, wheel in _WHEELS.items()
        if not compatibility.objection((major,), driver_cuda, gpus)
    )
    wheel = next(suitable, None)
    return Problem(
        "no_cupti",
        f"No CUPTI was found that suits this driver (CUDA {dotted(driver_cuda)}) and GPU.{reasons}",
        f"Run `pip install {wheel}`." if wheel else f"Use a newer GPU. {_USE_NVPROF}",
    )
