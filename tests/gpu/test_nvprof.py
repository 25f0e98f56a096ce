import re
import shutil

import pytest

from tests.nvprof.oracle import table, theirs
from tests.running import GPUTIME


@pytest.fixture
def nvprof(gpu, tmp_path):
    def run(options, *command):
        result = gpu.run([*GPUTIME, "nvprof", *options.split(), *command], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert "Warning" not in result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize("options", ["", "--concurrent-kernels off --device-buffer-size 16"])
@pytest.mark.shares_gpu
def test_the_summary(nvprof, nvcc, options):
    text = nvprof(options, nvcc("counters.cu"), "5")

    assert re.search(r" 5 .* saxpy\(float, float const \*, float\*\)", text)
    assert re.search(r" 7 .* cudaLaunchKernel", text)
    assert 'Range "both arrays"' in text


@pytest.mark.shares_gpu
def test_a_trace_in_a_log_file(nvprof, nvcc, tmp_path):
    assert nvprof("--print-gpu-trace --csv --log-file out.%p.csv", nvcc("counters.cu"), "5") == ""

    (log,) = tmp_path.glob("out.*.csv")
    assert [row["Grid X"] for row in table(log.read_text())].count("262144") == 7


def test_metrics_of_one_kernel(nvprof, nvcc):
    options = "--csv --kernels saxpy --metrics achieved_occupancy,gld_efficiency,flop_count_sp"
    rows = table(nvprof(options, nvcc("counters.cu"), "5"))

    means = {row["Metric Name"]: float(row["Avg"].rstrip("%")) for row in rows}
    assert {row["Invocations"] for row in rows} == {"5"}
    assert (means["flop_count_sp"], means["gld_efficiency"]) == (2**27, 100)
    assert 0.3 < means["achieved_occupancy"] <= 1


@pytest.mark.shares_gpu
def test_a_window_is_exported(nvprof, nvcc, tmp_path):
    nvprof("--profile-from-start off -fo out.nvvp", nvcc("late_window.cu"))

    printed = nvprof("-i out.nvvp")
    assert re.search(r" 1 .* touch\(char\*\)", printed)
    if shutil.which("nvprof"):
        assert theirs(tmp_path / "out.nvvp", "") == printed.splitlines()


@pytest.mark.shares_gpu
def test_child_processes(nvprof, nvcc):
    text = nvprof("--profile-child-processes", "sh", "-c", '"$0"; "$0"; true', nvcc("counters.cu"))

    assert len(set(re.findall(r"==(\d+)== Profiling result:", text))) == 2
