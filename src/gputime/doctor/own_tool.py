"""The variables that someone's own CUPTI tool needs."""

import os
from pathlib import Path

from gputime.doctor.live import run_trial
from gputime.system.places import Machine
from gputime.system.platform_names import LIBRARY_PATH


def variables_for(cupti: Path, machine: Machine) -> dict[str, str]:
    folders = dict.fromkeys([cupti.parent, *machine.folders(LIBRARY_PATH)])
    return {
        LIBRARY_PATH: os.pathsep.join(map(str, folders)),
        "NVTX_INJECTION64_PATH": str(cupti),
    }


def try_route(cupti: Path, machine: Machine) -> str:
    """ "works" if NVTX callbacks arrive with these variables set; else what happened instead."""
    environment = {**machine.environment, **variables_for(cupti, machine)}
    return run_trial("nvtx_route", cupti.name, environment).get(
        "nvtx", "CUPTI did not load, or crashed"
    )
