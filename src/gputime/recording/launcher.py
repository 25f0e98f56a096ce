"""Records one command, from claiming its folder to converting its last log."""

import os
import sys
import threading
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gputime.errors import GputimeError, LaunchError
from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, write_json
from gputime.profile.scratch import scratch_folder
from gputime.recording import environment, output
from gputime.recording.counter_plan import earlier_runs, plan_counters
from gputime.recording.executables import find_program
from gputime.recording.job import find_job, rank_count
from gputime.recording.job_watch import JobWatch
from gputime.recording.liveness import own_invocation
from gputime.recording.names import expand_name, may_differ_by_rank
from gputime.recording.program import Program
from gputime.recording.request import Request
from gputime.system import conflicts
from gputime.system.choice import choose_cupti
from gputime.system.places import Machine
from gputime.system.shortages import require_address_space
from gputime.system.tuning import use_one_blas_thread

if TYPE_CHECKING:
    from gputime.recording.compactor import Compactor

_POLL_S = 0.1
_BACKGROUND_NICENESS = 10


@dataclass(frozen=True)
class Recording:
    path: Path
    invocation: Invocation
    status: int  # the program's exit status, or minus its signal
    vanished_ns: int | None  # how long into the run the folder was last seen, if it is gone
    job_size: int | None  # how many launchers share the profile, if any other does


def record(request: Request) -> Recording:
    command, options = request.command, request.options
    collector = environment.find_collector()
    variables = environment.users_environment()
    for problem in conflicts.other_injections(variables):
        raise GputimeError(problem.message, problem.fix)
    left_out = conflicts.variables_left_out(variables)
    variables = {name: value for name, value in variables.items() if name not in left_out}
    use_one_blas_thread()
    choice = choose_cupti(Machine(variables), find_program(command[0]), request.cupti)
    counters = plan_counters(options, choice.path, variables)

    job, name = find_job(variables, command), str(request.output or "")
    named = Path(expand_name(name, os.getpid(), job.rank)) if name else None
    shares_profile = job.is_shared and not (request.is_private or may_differ_by_rank(name))
    is_alone = job.may_be_alone or (job.size == 1 if job.size else not job.rank)
    job_size = job.size if shares_profile else None
    invocation = replace(
        own_invocation(command, options, job.rank),
        ranks=None if job.may_be_alone else job_size,
        inherited_ranks=rank_count(variables),
        holds_whole_job=not request.is_private and (shares_profile or is_alone),
        set_up_problem=choice.problem,
        counters_problem=counters.problem,
        cupti=os.fsencode(choice.path).decode(errors="replace") if choice.path else None,
        notes=[*left_out.values(), *counters.notes],
    )
    claim = output.claim(named, job, invocation, request.force)
    path, origin_unix_ns, invocation = claim.path, claim.origin_unix_ns, claim.invocation
    folder = path.resolve()
    if not invocation.rank:  # once for a job, and not once for each rank
        if named and path != named:
            request.warn(
                f"{named} holds an earlier run of this job, so this run goes into {path}. "
                "Add --force to replace the earlier run instead."
            )
        if choice.problem and choice.problem.id != "no_driver":
            request.warn(
                f"{choice.problem.fix} Until then, no GPU work is recorded. {choice.problem.message}"
            )

    def variables_for(invocation: Invocation) -> dict[str, str]:
        ours = environment.collector_variables(
            collector, choice.path, folder, origin_unix_ns, invocation
        )
        return variables | ours | counters.variables

    try:
        with (
            earlier_runs(counters, command, variables_for(invocation)) as last_pass,
            scratch_folder() if options.kernel_lines else nullcontext() as code_folder,
        ):
            invocation = replace(invocation, start_ns=time.time_ns() - origin_unix_ns)
            own = (
                variables_for(invocation)
                | last_pass
                | environment.setting_variables({"KERNEL_CODE": code_folder})
            )
            return _run(path, origin_unix_ns, invocation, request, own, job_size, code_folder)
    except LaunchError:
        _withdraw(folder, invocation)
        raise


def _run(
    path: Path,
    origin_unix_ns: int,
    invocation: Invocation,
    request: Request,
    variables: dict[str, str],
    job_size: int | None,
    code_folder: Path | None,
) -> Recording:
    folder, started_ns = path.resolve(), time.perf_counter_ns()
    watch = JobWatch(folder, invocation)
    program = Program(request.command, variables | watch.variables)
    watch.start(program.pid, origin_unix_ns)
    invocation = replace(invocation, program_pid=program.pid)
    _save(folder, invocation)

    background = _Background(folder, invocation.id, request, code_folder)
    with suppress(RuntimeError):  # with no thread to convert them, the logs stay as they are
        background.start()
    status = program.wait()
    invocation = replace(
        invocation, end_ns=invocation.start_ns + time.perf_counter_ns() - started_ns, status=status
    )
    watch.close()
    invocation = replace(invocation, unrecorded=watch.unrecorded())
    with suppress(OSError):
        invocation = replace(invocation, processes=layout.count_processes(folder))
    _save(folder, invocation)
    background.program_ended.set()
    with suppress(KeyboardInterrupt):  # what is not converted yet stays readable
        if background.is_alive():
            background.join()
    is_there = (folder / layout.MANIFEST).exists()
    vanished_ns = None if is_there else background.folder_seen_ns - started_ns
    return Recording(path, invocation, status, vanished_ns, job_size)


class _Background(threading.Thread):
    def __init__(
        self, folder: Path, invocation_id: str, request: Request, code_folder: Path | None
    ) -> None:
        super().__init__(daemon=True)
        self.program_ended = threading.Event()
        self.folder_seen_ns = time.perf_counter_ns()
        self._folder = folder
        self._code_folder = code_folder
        self._invocation_id = invocation_id
        self._make_listener = request.listener
        self._keep_last_ns = request.options.keep_last_ns

    def run(self) -> None:
        if sys.platform == "linux":  # where each thread has a priority of its own
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND_NICENESS)
        # Whatever stops the conversion, the logs stay and the report reads them instead.
        with suppress(Exception):
            require_address_space()
            # Imported once the program is running, so that it need not wait for DuckDB and NumPy.
            from gputime.recording.compactor import Compactor

            listener = self._make_listener and self._make_listener(
                self._folder, self._invocation_id
            )
            with closing(
                Compactor(
                    self._folder,
                    self._invocation_id,
                    listener,
                    self._keep_last_ns,
                    self._code_folder,
                )
            ) as compactor:
                self._convert_until_the_end(compactor)

    def _convert_until_the_end(self, compactor: "Compactor") -> None:
        while (self._folder / layout.MANIFEST).exists():
            self.folder_seen_ns = time.perf_counter_ns()
            program_ended = self.program_ended.is_set()
            if compactor.convert_next(program_ended):
                continue
            if program_ended:
                return
            self.program_ended.wait(_POLL_S)


def _save(folder: Path, invocation: Invocation) -> None:
    with suppress(OSError):
        write_json(layout.invocation_file(folder, invocation.id), invocation)


def _withdraw(folder: Path, invocation: Invocation) -> None:
    """Removes the profile of a program that never started, so that it does not block the next try."""
    with suppress(OSError):
        layout.invocation_file(folder, invocation.id).unlink()
        if {path.name for path in folder.iterdir()} <= {layout.MANIFEST, output.LOCK}:
            (folder / output.LOCK).unlink(missing_ok=True)
            (folder / layout.MANIFEST).unlink()
            folder.rmdir()
