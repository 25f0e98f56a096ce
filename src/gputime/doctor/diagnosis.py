from dataclasses import dataclass
from pathlib import Path

from gputime.doctor.check import Check
from gputime.doctor.headers import header_checks
from gputime.doctor.live import api_checks, api_results, self_test
from gputime.doctor.machine import counter_checks, driver_checks, surroundings_checks
from gputime.doctor.program import program_checks
from gputime.errors import GputimeError
from gputime.recording.environment import find_collector
from gputime.system.choice import Choice, Verdict, choose_cupti
from gputime.system.compatibility import LOSES_KERNELS, dotted
from gputime.system.places import Machine


@dataclass(frozen=True)
class Copy:
    path: str
    version: str | None
    origin: str
    chosen: bool
    reason: str


@dataclass(frozen=True)
class Diagnosis:
    tracing_works: bool
    checks: list[Check]
    cupti: list[Copy]
    apis: dict[str, str] | None  # None where they could not be tried


def diagnose(machine: Machine, program: Path | None, named: Path | None) -> Diagnosis:
    try:
        find_collector()
    except GputimeError as error:
        return Diagnosis(
            False,
            [Check("collector", "failure", error.cause, "none", "the collector", error.fix)],
            [],
            None,
        )

    choice = choose_cupti(machine, program, named, judge_all=True)
    checks = [*driver_checks(choice), *surroundings_checks(machine, choice)]
    if named:
        checks += header_checks(choice.verdicts[0].candidate.path)
    apis = None
    if choice.path and not _fails(checks):
        checks.append(self_test(choice.path, machine))
    if choice.path and not _fails(checks):
        apis = api_results(choice.path, machine)
        checks += api_checks(apis, machine)
    if not choice.driver.error and not any(
        each.id == "counter" and each.status == "ok" for each in checks
    ):
        checks += [
            each for each in counter_checks(machine) if all(each.id != other.id for other in checks)
        ]
    if program:
        checks += program_checks(program, machine)
    return Diagnosis(
        not _fails(checks), checks, [_copy(each, choice) for each in choice.verdicts], apis
    )


def _fails(checks: list[Check]) -> bool:
    return any(check.status == "failure" for check in checks)


def _copy(verdict: Verdict, choice: Choice) -> Copy:
    candidate = verdict.candidate
    version = dotted(verdict.version) or None
    return Copy(
        str(candidate.path),
        version,
        candidate.place.origin,
        candidate.path == choice.path,
        _reason(verdict, choice),
    )


def _reason(verdict: Verdict, choice: Choice) -> str:
    best = choice.best
    if verdict.objection or not best:
        return verdict.objection or ""
    if not choice.path:
        return "it waits for a driver"
    if verdict is best:
        is_own = verdict.candidate.place.is_programs
        return (
            "the program's own, and it suits the driver and GPU"
            if is_own
            else "the newest that suits the driver and GPU"
        )
    if verdict.version == LOSES_KERNELS:
        return "this release is known to lose kernels"
    if best.candidate.place.is_programs and not verdict.candidate.place.is_programs:
        return "it would do, but the program's own comes first"
    return "it would do, but it is " + (
        "another product's" if verdict.candidate.place.is_private else "no newer"
    )
