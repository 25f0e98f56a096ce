"""Which launchers share a profile. Schedulers are stood in for by their variables."""

import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import RecordingOptions, write_json
from gputime.recording import output
from gputime.recording.job import find_job
from gputime.recording.liveness import own_invocation
from tests.running import flat, gputime

WORK = "import sys, double_cuda as cuda; cuda.launch_many(int(sys.argv[1]))"
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
TASK = {**STEP, "SLURM_PROCID": "{rank}", "SLURM_STEP_NUM_TASKS": "2"}
HYDRA = {"PMI_RANK": "{rank}", "PMI_SIZE": "2"}
TORCHRUN = {
    "RANK": "{rank}", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "none",
    "MASTER_ADDR": "node0", "MASTER_PORT": "29500",
    "TORCHELASTIC_ERROR_FILE": "/tmp/none_of_host{rank}/attempt_0/0/error.json",
}  # fmt: skip
FLUX = {"FLUX_JOB_ID": "ƒ3ETx", "FLUX_TASK_RANK": "{rank}", "FLUX_JOB_SIZE": "2"}
LAUNCHERS = {
    "slurm": (TASK, "app"),
    "mpich": (HYDRA, "app"),
    "mpich in pbs": ({**HYDRA, "PBS_JOBID": "9.server"}, "app"),
    "mpich in lsf": ({**HYDRA, "LSB_JOBID": "9", "LSB_JOBINDEX": "0"}, "app"),
    "pals": ({"PBS_JOBID": "9", "PALS_APID": "ab-cd", "PALS_RANKID": "{rank}"}, "app"),
    "jsrun": ({"LSB_JOBID": "9", "JSM_NAMESPACE_RANK": "{rank}", "JSM_NAMESPACE_SIZE": "2"}, "app"),
    "flux in slurm": ({**TASK, "SLURM_PROCID": "0", **FLUX}, "app"),
    "mvapich": ({"MPIRUN_ID": "5", "MV2_COMM_WORLD_RANK": "{rank}"}, "app"),
    "under torchrun": (TORCHRUN, "app"),
    "around torchrun": ({}, "torchrun --nnodes 2 --node_rank={rank} --master-addr node0 train.py"),
    "around a rendezvous": ({}, "python -m torch.distributed.run --nnodes=2:4 --rdzv-backend c10d t.py"),
}  # fmt: skip


def for_rank(variables, rank):
    return {name: text.format(rank=rank) for name, text in variables.items()}


def claim(path, variables, rank, command="app", force=False):
    job = find_job(for_rank(variables, rank), command.format(rank=rank).split())
    invocation = own_invocation([command], RecordingOptions(), job.rank)
    return output.claim(path, job, replace(invocation, ranks=job.size), force)


def end(*claims):
    for each in claims:
        ended = replace(each.invocation, end_ns=1, status=0)
        write_json(layout.invocation_file(each.path, ended.id), ended)


def ids_in(path):
    return {each.id for each in layout.read_invocations(path)}


def record_ranks(record, variables, ranks, kernels, *options):
    command, path = [*record.script(WORK), kernels], record.folder / "s.gputime"
    launchers = [
        record.start(command, *options, path=path, env=for_rank(variables, rank))[0]
        for rank in ranks
    ]
    texts = [flat(each.communicate(timeout=120)[1]) for each in launchers]
    assert [each.returncode for each in launchers] == [0] * len(launchers), texts
    return texts


@pytest.mark.parametrize(("variables", "command"), LAUNCHERS.values(), ids=LAUNCHERS)
def test_ranks_join_and_a_second_run_is_kept_apart_or_replaces(tmp_path, variables, command):
    path = tmp_path / "s.gputime"
    for force, name in ((False, "s.gputime"), (False, "s-2.gputime"), (True, "s.gputime")):
        run = [claim(path, variables, rank, command, force) for rank in (0, 1)]
        assert [(each.path.name, each.invocation.rank) for each in run] == [(name, 0), (name, 1)]
        assert ids_in(tmp_path / name) == {each.invocation.id for each in run}
        end(*run)


@pytest.mark.parametrize("variables", [TORCHRUN, FLUX, HYDRA])
def test_the_lowest_rank_reports_on_all(record, variables):
    first, second = record_ranks(record, variables, [0, 1], 3)

    assert "Capture complete. All 6 kernel launches" in first and "2 ranks:" in first
    assert second == ""


def test_the_same_command_twice_in_one_job_is_never_merged(record, tmp_path):
    batch = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}
    record_ranks(record, batch, [0], 1)
    (replaced,) = record_ranks(record, batch, [0], 2, "--force")
    (kept_apart,) = record_ranks(record, batch, [0], 4)

    assert "All 2 kernel launches" in replaced
    assert "All 4 kernel launches" in kept_apart and "goes into" in kept_apart
    counts = [
        record.open(tmp_path / name).count("kernels") for name in ("s.gputime", "s-2.gputime")
    ]
    assert counts == [2, 4]


def test_a_rank_that_runs_ahead_replaces_only_its_own_part(record, tmp_path):
    record_ranks(record, TASK, [1], 100, "--force")
    record_ranks(record, TASK, [1], 2, "--force")
    assert record_ranks(record, TASK, [0], 100, "--force") == [""]
    (report,) = record_ranks(record, TASK, [0], 2, "--force")

    assert "Capture complete. All 4 kernel launches" in report


def test_the_next_step_keeps_its_own_profile_and_another_job_is_refused(tmp_path):
    path = tmp_path / "s.gputime"
    end(claim(path, STEP, 0))

    assert claim(path, STEP | {"SLURM_STEP_ID": "1"}, 0).path.name == "s-2.gputime"
    with pytest.raises(GputimeError, match="another job's profile"):
        claim(path, STEP | {"SLURM_JOB_ID": "8"}, 0)


def test_force_never_replaces_a_run_that_is_under_way(tmp_path):
    running = claim(tmp_path / "s.gputime", STEP, 0)

    with pytest.raises(GputimeError, match="still being recorded"):
        claim(running.path, STEP, 0, force=True)
    assert ids_in(running.path) == {running.invocation.id}


def test_an_old_profile_with_a_reused_id_is_not_joined(tmp_path):
    old = claim(tmp_path / "s.gputime", TORCHRUN, 0)
    end(old)
    write_json(
        old.path / layout.MANIFEST, replace(layout.read_manifest(old.path), origin_unix_ns=1)
    )

    new = claim(old.path, TORCHRUN, 1, force=True)
    assert ids_in(old.path) == {new.invocation.id}


def test_mpichs_ranks_are_known_by_the_address_of_their_mpiexec(tmp_path):
    proxy = shutil.copy("/bin/sh", tmp_path / "hydra_pmi_proxy")
    ask = "from gputime.recording.job import *; print(find_job({'PMI_RANK': '1'}, []).id)"
    script = f'{sys.executable} -c "{ask}"; true'

    assert subprocess.check_output([proxy, "-c", script, "--control-port", "a:41"]) == b"a_41\n"


def test_a_command_in_the_shell_of_srun_pty_expects_no_other_rank(record):
    shell = TASK | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000"}
    (report,) = record_ranks(record, shell, [0], 2)

    assert "Capture complete. All 2 kernel launches" in report


def test_an_srun_from_that_shell_still_has_all_its_ranks(tmp_path):
    nested = TASK | {"SLURM_PTY_PORT": "40000"}
    jobs = [find_job(for_rank(nested, rank), ["app"]) for rank in (0, 1)]

    assert [(each.id, each.size, each.may_be_alone) for each in jobs] == [
        ("7.0", 2, True),
        ("7.0", 2, False),
    ]


@pytest.mark.parametrize(
    ("ranks", "outer", "missing"),
    [
        ("0 1 2", {}, None),
        ("0 2", {}, "1 of 3 ranks left no record, such as 1."),
        ("0", for_rank(TASK, 0) | {"SLURM_PTY_PORT": "1"}, "2 of 3 ranks left no record"),
    ],
)
def test_a_recorded_mpirun_is_complete_only_with_every_rank(record, ranks, outer, missing):
    mpirun = f'for rank in {ranks}; do OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=$rank "$@"; done'
    run = record.run(["sh", "-c", mpirun, "sh", *record.script(WORK), 1], env=outer)

    if missing:
        assert missing in run.problems["missing_ranks"]["message"]
    else:
        one = record.folder / "one.gputime"
        assert gputime("export", run.path, "--to=gputime", "--process=1", "-o", one).returncode == 0
        assert (run.problems, record.open(one).problems) == ({}, {})
