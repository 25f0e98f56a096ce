import socket

import pytest

from gputime.recording import job
from tests.running import flat, gputime

WORK = """
    import os, time, double_cuda as cuda
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    cuda.launch_many(rank + 1)
    cuda.synchronize()
    time.sleep(rank / 2)
    if rank == int(os.environ.get("DIES", -1)):
        os.kill(os.getpid(), 9)
    raise SystemExit(int(os.environ.get("STATUS", 0)))
"""


def start(record, path, ranks, size, **more):
    shared = {"PMIX_NAMESPACE": "job7", "OMPI_COMM_WORLD_SIZE": str(size), **more}
    command = record.script(WORK)
    launchers = [
        record.start(command, path=path, env=shared | {"OMPI_COMM_WORLD_RANK": str(rank)})[0]
        for rank in ranks
    ]
    return [flat(each.communicate()[1]) for each in launchers]


def test_only_rank_0_reports_and_it_waits_for_the_rest(record, tmp_path):
    first, *others = start(record, tmp_path / "%q{PMIX_NAMESPACE}.gputime", range(3), 3)

    assert others == ["", ""]
    assert "Capture complete. All 6 kernel launches" in first and "3 ranks:" in first
    counts = "SELECT rank, host, count(*) FROM kernels JOIN processes USING (process) GROUP BY ALL ORDER BY 1"
    assert record.open(tmp_path / "job7.gputime").rows(counts) == [
        (n, socket.gethostname(), n + 1) for n in range(3)
    ]


def test_missing_and_killed_ranks_are_named(record, tmp_path):
    start(record, tmp_path / "job.gputime", [0, 1, 3], 4, DIES="1", STATUS="1")

    run = record.open(tmp_path / "job.gputime")
    assert (run.report["ranks"]["missing"], run.report["ranks"]["ended_early"]) == ([2], [1])
    assert {"missing_ranks", "ended_early"} <= set(run.problems)


def test_a_rank_that_was_running_when_read_is_not_taken_for_dead(record):
    source = "import double_cuda as cuda; cuda.launch(); print(flush=True); input()"
    launcher, path = record.start(record.script(source))
    launcher.stdout.readline()
    run = record.open(path)
    assert run.profile.processes
    launcher.communicate("\n")

    assert "still_running" in run.problems and "ended_early" not in run.problems


def test_a_name_with_the_rank_gives_each_its_own_complete_profile(record, tmp_path):
    texts = start(record, tmp_path / "%h.%r.%%.gputime", range(2), 2)

    assert all("Capture complete." in each for each in texts)
    assert record.open(tmp_path / f"{socket.gethostname()}.1.%.gputime").count("kernels") == 2
    assert "2 ranks:" in gputime("report", *tmp_path.glob("*.gputime"), "--ranks").stdout


@pytest.mark.parametrize(
    ("name", "words"), [("%z", "unknown substitution %z"), ("%q{NOPE}", "NOPE, which is not set")]
)
def test_a_bad_substitution_is_refused(tmp_path, name, words):
    result = gputime("-o", name, "true", cwd=tmp_path)

    assert (result.returncode, words in flat(result.stderr)) == (125, True)


def test_a_batch_script_is_not_taken_for_all_of_its_tasks():
    batch = {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}

    assert (job.rank_count(batch), job.rank_count(batch | {"SLURM_STEP_NUM_TASKS": "4"})) == (
        None,
        4,
    )
