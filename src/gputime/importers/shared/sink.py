"""Takes an importer's rows, and its account of what it had to repair or skip."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from gputime.profile.columns import Columns, numbers
from gputime.profile.metadata import Problem, ProcessState
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.profile.writer import NewProcess, ProfileWriter

Progress = Callable[[str, float], None]  # a file's name, and how much of it is done


@dataclass
class Sink:
    writer: ProfileWriter
    scratch: Path
    progress: Progress
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # by the keys of job.py's remarks
    first_skipped: str = ""
    excerpt_ns: tuple[int | None, int | None] = (None, None)  # if gputime exported only a span
    # The Unix time of each file's time 0, or None for a file that does not say.
    epochs_ns: set[int | None] = field(default_factory=set)

    def new_process(self, pid: int | None = None, command: list[str] | None = None) -> NewProcess:
        return self.writer.add_process(ProcessState(pid=pid, command=command or [], ended=True))

    def add(self, process: NewProcess, table: str, columns: Columns, shift_ns: int = 0) -> None:
        """Stores rows. Impossible times become NULL, and GPU work with such times counts as untimed."""
        if table in GPU_WORK_TABLES.values() and "correlation" in columns:  # ids begin at 1
            columns = {
                **columns,
                "correlation": np.ma.masked_equal(numbers(columns, "correlation"), 0),
            }
        if "start_ns" in columns:
            starts = numbers(columns, "start_ns")
            ends = numbers(columns, "end_ns") if "end_ns" in columns else starts
            unknown = np.ma.getmaskarray(starts) | np.ma.filled((starts == 0) & (ends == 0), False)
            unended = unknown | np.ma.filled(ends < starts, True)
            if table in GPU_WORK_TABLES.values():
                unknown = unended
                self.counts["untimed"] += int(unended.sum())
            times = {
                "start_ns": np.ma.MaskedArray(starts + shift_ns, unknown),
                "end_ns": np.ma.MaskedArray(ends + shift_ns, unended),
            }
            columns = {**columns, **times}
        self.writer.add(process, table, columns)

    def cut_off(self, path: Path) -> None:
        self.problems.append(
            Problem(
                "cut_off",
                f"{path.name} is cut off or damaged; only the readable part is shown.",
                "Copy or export it again to get the rest.",
            )
        )

    def goes_on_after_its_end(self, path: Path) -> None:
        self.problems.append(
            Problem(
                "cut_off",
                f"{path.name} has more events after its end, which were not read. Two processes may have written it.",
                "Give each process a file of its own.",
            )
        )

    def skip(self, path: Path, line: int, reason: str) -> None:
        self.counts["skipped"] += 1
        self.first_skipped = self.first_skipped or f", first {path.name} line {line}: {reason}"

    def source_lost_records(self, tool: str, words: str) -> None:
        if all(problem.id != "source_lost_records" for problem in self.problems):
            fix = "`gputime PROGRAM` records the whole run."
            self.problems.append(Problem("source_lost_records", f"{tool} said: {words[:200]}", fix))

    def source_was_incomplete(self, messages: Iterable[object]) -> None:
        """Restores the problems that gputime wrote into the file when it exported it."""
        self.problems += [
            Problem("source_incomplete", str(each)[:500], "") for each in islice(messages, 10)
        ]

    def note(self, id: str, message: str, fix: str = "") -> None:
        if (note := Problem(id, message, fix)) not in self.notes:
            self.notes.append(note)
