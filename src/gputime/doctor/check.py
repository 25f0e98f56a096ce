from dataclasses import dataclass
from typing import Literal

from gputime.profile.metadata import Problem

# Only a failure stops tracing. A warning stops something else, such as counters.
Status = Literal["ok", "info", "warning", "failure"]


@dataclass(frozen=True)
class Check:
    id: str
    status: Status
    message: str
    found: str | None = None
    needed: str | None = None
    fix: str | None = None

    @classmethod
    def of(cls, problem: Problem, status: Status, found: str, needed: str) -> "Check":
        return cls(problem.id, status, problem.message, found, needed, problem.fix)
