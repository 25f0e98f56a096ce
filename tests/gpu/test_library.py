import json
import shutil
import sys

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.running import GPUTIME, flat

BY_RANK = (
    "SELECT rank, count(*) FROM kernels JOIN processes USING (process) GROUP BY ALL ORDER BY ALL"
)


@pytest.mark.needs("torch", "cupy", "triton")
def test_recording_and_timing_inside_a_running_program(gpu):
    result = gpu.run([sys.executable, PROGRAMS / "in_process.py"], timeout=300)
    print(result.stdout, result.stderr)  # with the speed before and after, which no test judges

    found = {
        key: value for line in result.stdout.splitlines() for key, value in json.loads(line).items()
    }
    assert result.returncode == 0
    assert (found["counts"], found["problems"]) == (list(range(3, 23)), [])
    for framework in ("torch", "cupy", "triton"):
        assert found[framework] == pytest.approx(20_000, abs=2000)
    assert found["torch_profiler"] == 5
    assert "Another tool holds CUPTI" in found["refusal"]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
@pytest.mark.shares_gpu
def test_mpirun_gives_one_profile_and_one_report(gpu, nvcc, load, tmp_path):
    program = ["sh", "-c", 'exec "$0" $OMPI_COMM_WORLD_RANK', nvcc("counters.cu")]
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4", *GPUTIME, *program]
    result = gpu.run(command, cwd=tmp_path)

    assert (result.returncode, result.stderr.count("Capture complete.")) == (0, 1), result.stderr
    assert "4 ranks:" in flat(result.stderr)
    (path,) = tmp_path.glob("*.gputime")
    assert load(path).rows(BY_RANK) == [(rank, rank + 2) for rank in range(4)]


@pytest.mark.needs("torch")
@pytest.mark.shares_gpu
def test_torchrun_gives_one_profile(record, nvcc):
    torchrun = [sys.executable, PROGRAMS / "torchrun.py", "--nproc-per-node=2", "--no-python"]
    run = record.run([*torchrun, "sh", "-c", 'exec "$0" $RANK', nvcc("counters.cu")])

    assert (run.rows(BY_RANK), run.problems) == ([(0, 2), (1, 3)], {})
