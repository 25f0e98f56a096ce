"""The stack samples of a profile, which each launcher stores for all of its processes together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gputime.profile.database import Connection, literals, rows_sql
from gputime.profile.metadata import ProcessState
from gputime.profile.process import Process
from gputime.profile.schema import TABLES
from gputime.profile.views import rows_of_files

_WORD_END = "\x1f"


@dataclass(frozen=True)
class SampledIdentity:
    log: int  # a position in `Sampling.logs`
    state: ProcessState
    is_recorded: bool  # by a collector too, so that it is among the profile's `processes`


@dataclass(frozen=True, eq=False)
class Sampling:
    """A process that has only samples is numbered after those that have a collector's log."""

    logs: Sequence[Process] = ()  # each describes a launcher
    recorded: Mapping[int, Process] = field(default_factory=dict)
    database: Connection | None = None

    @cached_property
    def processes(self) -> dict[int, SampledIdentity]:
        if not (self.database and any(each.row_count("sample_runs") for each in self.logs)):
            return {}
        numbers = {
            (each.state.invocation, each.state.pid): number
            for number, each in self.recorded.items()
        }
        with self.database.cursor() as cursor:
            rows = cursor.execute(
                f"""SELECT process, pid, parent_pid, command, first_ns, last_ns
                FROM (SELECT process, pid, min(start_ns) AS first_ns, max(end_ns) AS last_ns
                      FROM ({self.stored("sample_runs")}) WHERE pid NOT NULL GROUP BY ALL)
                LEFT JOIN (SELECT process, pid, min(parent_pid) AS parent_pid, arg_max(command, start_ns) AS command
                           FROM ({self.stored("sampled_processes")}) GROUP BY ALL) USING (process, pid)
                ORDER BY process, first_ns, pid"""
            ).fetchall()
        found, unused = {}, len(self.recorded)
        for log, pid, parent_pid, command, first_ns, last_ns in rows:
            launcher = self.logs[log].state
            state = ProcessState(
                host=launcher.host,
                pid=pid,
                parent_pid=parent_pid,
                command=(command or "").split(_WORD_END)[:-1],
                invocation=launcher.invocation,
                start_ns=first_ns,
                end_ns=last_ns,
                ended=launcher.ended,
            )
            number = numbers.get((launcher.invocation, pid))
            found[unused if number is None else number] = SampledIdentity(
                log, state, number is not None
            )
            unused += number is None
        return found

    def stored(self, table: str, logs: Collection[int] | None = None) -> str:
        """Returns SQL for a sampler's table, in which `process` is the position of the log."""
        files = [
            (number, file)
            for number in (range(len(self.logs)) if logs is None else sorted(logs))
            for file in self.logs[number].files.get(table, ())
        ]
        return rows_of_files(table, files)

    def rows(self, table: str, numbers: Collection[int]) -> str:
        """Returns SQL for these processes' rows of a sampler's table, each with its `process`."""
        chosen = {each: self.processes[each] for each in numbers if each in self.processes}
        keys = rows_sql(
            {"process": "INTEGER", "log": "INTEGER", "pid": "BIGINT"},
            [(number, each.log, each.state.pid) for number, each in chosen.items()],
        )
        pids = literals([-1, *(each.state.pid for each in chosen.values())])
        return f"""
            SELECT keys.process, stored.* EXCLUDE (process, pid)
            FROM ({self.stored(table, {each.log for each in chosen.values()})}) AS stored
            JOIN ({keys}) AS keys ON keys.log = stored.process AND keys.pid = stored.pid
            WHERE stored.pid IN ({pids})"""

    def host_samples(self, numbers: Collection[int]) -> str:
        """Returns SQL for the table of that name, which has a row for each sample of a run."""
        edge = "start_ns + ((end_ns - start_ns)::DOUBLE * ({}) / count)::BIGINT"
        return f"""
            SELECT process, thread, {edge.format("place")} AS start_ns, {edge.format("place + 1")} AS end_ns,
                   stack, state, holds_gil
            FROM (SELECT *, unnest(range(count)) AS place FROM ({self.rows("sample_runs", numbers)}))"""

    def frames(self, numbers: Collection[int]) -> str:
        columns = ", ".join(f'"{name}"' for name in ("process", *TABLES["frames"].columns))
        return f"SELECT {columns} FROM ({self.rows('sampled_frames', numbers)})"
