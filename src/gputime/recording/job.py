"""Which job this launcher belongs to, and which rank of it."""

import re
from collections.abc import Mapping
from pathlib import PurePath

from gputime.profile.renaming import nonce

# Innermost launcher first: torchrun and mpirun both run inside Slurm jobs.
_RANKS_AND_COUNTS = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMIX_RANK": "SLURM_STEP_NUM_TASKS",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",  # a batch script has SLURM_NTASKS too, and is one process
}


def job_id(environment: Mapping[str, str]) -> str:
    return re.sub(r"[^\w.-]+", "_", _shared_id(environment) or nonce(), flags=re.ASCII)[-64:]


def rank_from(environment: Mapping[str, str]) -> int | None:
    return _number(environment, _rank_variable(environment))


def rank_count(environment: Mapping[str, str]) -> int | None:
    return _number(environment, _RANKS_AND_COUNTS.get(_rank_variable(environment), ""))


def is_shared(environment: Mapping[str, str]) -> bool:
    """Whether the other ranks can tell that they belong to the same job."""
    return bool(_shared_id(environment))


def _rank_variable(environment: Mapping[str, str]) -> str:
    return next((name for name in _RANKS_AND_COUNTS if _number(environment, name) is not None), "")


def _number(environment: Mapping[str, str], name: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text := environment.get(name, "")) else None


def _shared_id(environment: Mapping[str, str]) -> str | None:
    # Before Slurm's, because mpirun starts its local and its remote ranks in different steps.
    if namespace := environment.get("PMIX_NAMESPACE"):
        return namespace
    if job := environment.get("SLURM_JOB_ID"):
        step = environment.get("SLURM_STEP_ID")
        return f"{job}.{step}" if step else job
    run = environment.get("TORCHELASTIC_RUN_ID")
    if run != "none":
        return run
    # With no --rdzv-id, torchrun's temporary folder is all that tells one run from the next.
    folders = PurePath(environment.get("TORCHELASTIC_ERROR_FILE", "")).parts
    return folders[-4].removeprefix("none_") if len(folders) >= 4 else None
