"""Which job this launcher belongs to, and which rank of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from gputime.profile.renaming import nonce
from gputime.recording.torchrun_options import torchrun_options
from gputime.system.pids import ancestors_commands

# Innermost launcher first: torchrun and mpirun both run inside Slurm jobs.
_RANKS_AND_COUNTS = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",
    "FLUX_TASK_RANK": "FLUX_JOB_SIZE",
    "PALS_RANKID": "PMI_SIZE",  # PALS has no count of its own, and may not set this one
    "JSM_NAMESPACE_RANK": "JSM_NAMESPACE_SIZE",
    "ALPS_APP_PE": "PMI_SIZE",
    "PMIX_RANK": "SLURM_STEP_NUM_TASKS",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",  # a batch script has SLURM_NTASKS too, and is one process
}
# Each names one start of a parallel program. They come before Slurm's step, because mpirun starts
# its local and its remote ranks in different steps.
_LAUNCH_IDS = (
    "PMIX_NAMESPACE", "PALS_APID", "ALPS_APP_ID", "FLUX_JOB_ID", "I_MPI_HYDRA_UUID", "MPIRUN_ID",
    "OMPI_MCA_ess_base_jobid",
)  # fmt: skip
# A scheduler's job, and the index that tells the members of a job array apart where they share its id.
_ALLOCATION_IDS = (("SLURM_JOB_ID",), ("PBS_JOBID",), ("LSB_JOBID", "LSB_JOBINDEX"))
_GRID_ENGINE_IDS = ("JOB_ID", "SGE_TASK_ID")


@dataclass(frozen=True)
class Job:
    id: str
    rank: int | None = None  # of this launcher; None with a size if nothing numbers the launchers
    size: int | None = None  # how many launchers there are
    allocation: str | None = None  # the scheduler's job, in which many programs may run in turn
    is_shared: bool = False  # whether the other ranks arrive at the same id
    is_id_reused: bool = False  # whether a job next week may have this id too
    may_be_alone: bool = False  # whether the other ranks may never run this command


def find_job(environment: Mapping[str, str], command: Sequence[str]) -> Job:
    rank, size = rank_from(environment), rank_count(environment)
    job = Job(nonce(), rank, size, _allocation(environment))
    outer_size = rank_count({name: text for name, text in environment.items() if name != "RANK"})
    is_in_shell = _is_first_task_with_terminal(environment)

    nodes = torchrun_options(command, environment)
    if nodes and nodes.count > 1 and ((size or 1) == 1 or is_in_shell):
        return _with_reused_id(replace(job, rank=nodes.rank, size=nodes.count), nodes.meeting_place)
    job = replace(job, may_be_alone=is_in_shell)
    launch_id = _launch_id(environment)
    # torchrun's hosts may each have been started by a command, and so in a step, of their own.
    if (name := _torchrun_id(environment)) and not (launch_id and (outer_size or 1) > 1):
        return _with_reused_id(job, name)
    if launch_id:
        return replace(job, id=_as_name(launch_id), is_shared=True)
    has_ranks = (size or 1) > 1 and _rank_variable(environment) != "RANK"
    if job.allocation:
        name = f"{job.allocation}-n{size}" if has_ranks and not _is_slurms(environment) else None
        return replace(job, id=_as_name(name or job.allocation), is_shared=True)
    return _with_reused_id(job, "mpi") if has_ranks else job


def rank_from(environment: Mapping[str, str]) -> int | None:
    return _number(environment, _rank_variable(environment))


def rank_count(environment: Mapping[str, str]) -> int | None:
    return _number(environment, _RANKS_AND_COUNTS.get(_rank_variable(environment), ""))


def _with_reused_id(job: Job, name: str) -> Job:
    parts = (job.allocation, name, job.size and f"n{job.size}")
    name = "-".join(str(part) for part in parts if part)
    return replace(job, id=_as_name(name), is_shared=True, is_id_reused=True)


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII)[-64:]


def _rank_variable(environment: Mapping[str, str]) -> str:
    return next((name for name in _RANKS_AND_COUNTS if _number(environment, name) is not None), "")


def _number(environment: Mapping[str, str], name: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text := environment.get(name, "")) else None


def _allocation(environment: Mapping[str, str]) -> str | None:
    grid_engine = [_GRID_ENGINE_IDS] if "SGE_ROOT" in environment else []
    for job, *index in (*_ALLOCATION_IDS, *grid_engine):
        if name := environment.get(job):
            members = filter(None, (_number(environment, each) for each in index))
            return _as_name(".".join([name, *map(str, members)]))
    return None


def _launch_id(environment: Mapping[str, str]) -> str | None:
    if name := next(filter(None, map(environment.get, _LAUNCH_IDS)), None):
        return name
    if "PMI_RANK" in environment and (address := _hydra_address()):
        return address
    job, step = environment.get("SLURM_JOB_ID"), environment.get("SLURM_STEP_ID")
    return f"{job}.{step}" if job and step else None


def _hydra_address() -> str | None:
    """MPICH's mpiexec sets no id, but its proxy on each host is told where mpiexec listens."""
    for words in ancestors_commands():
        if words[0].endswith("hydra_pmi_proxy") and "--control-port" in words[:-1]:
            return words[words.index("--control-port") + 1]
    return None


def _torchrun_id(environment: Mapping[str, str]) -> str | None:
    run = environment.get("TORCHELASTIC_RUN_ID")
    if run and run != "none":
        return run
    address, port = environment.get("MASTER_ADDR"), environment.get("MASTER_PORT", "")
    meeting_place = f"{address}-{port}" if address and "RANK" in environment else None
    if meeting_place and environment.get("LOCAL_WORLD_SIZE") != environment.get("WORLD_SIZE"):
        return meeting_place
    # On one host, torchrun's temporary folder also tells two runs on the same port apart.
    folders = PurePath(environment.get("TORCHELASTIC_ERROR_FILE", "")).parts
    return folders[-4].removeprefix("none_") if run and len(folders) >= 4 else meeting_place


def _is_slurms(environment: Mapping[str, str]) -> bool:
    """Returns whether the rank is that of a Slurm task, and not given by a launcher inside the task."""
    variable = _rank_variable(environment)
    return (
        variable in ("SLURM_PROCID", "PMIX_RANK", "PMI_RANK")
        and environment[variable] == environment.get("SLURM_PROCID")
        and rank_count(environment) == _number(environment, "SLURM_STEP_NUM_TASKS")
    )


def _is_first_task_with_terminal(environment: Mapping[str, str]) -> bool:
    """`srun --pty` gives only task 0 a terminal, so the other tasks' shells exit at once.

    An srun that is typed into that shell passes the variable on, so it does not prove that we are alone.
    """
    is_first = _is_slurms(environment) and rank_from(environment) == 0
    if not is_first or "SLURM_PTY_PORT" not in environment:
        return False
    return "slurmstepd" not in next(ancestors_commands(), [""])[0]
