"""Which job this launcher belongs to, and which rank of it."""

import re
from collections.abc import Mapping
from pathlib import PurePath

from gputime.profile.metadata import nonce

# Innermost launcher first: torchrun and mpirun both run inside Slurm jobs.
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


def job_id(environment: Mapping[str, str]) -> str:
    return re.sub(r"[^\w.-]+", "_", _shared_id(environment) or nonce(), flags=re.ASCII)[-64:]


def rank_from(environment: Mapping[str, str]) -> int | None:
    values = (environment.get(name, "") for name in _RANK_VARIABLES)
    return next((int(value) for value in values if re.fullmatch(r"[0-9]{1,9}", value)), None)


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
