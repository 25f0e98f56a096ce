import subprocess

import pytest

from tests.building import DOUBLE, build, cxx_flags
from tests.openacc import JACOBI, REACHED, regions_of
from tests.running import flat, gputime

ON_HOST = ("-fopenacc", "-foffload=disable")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_gccs_regions_are_at_their_pragmas_lines(record, level):
    run = record.run([build(f"jacobi{level}", [JACOBI], "-g", level, *ON_HOST, compiler="gcc")])

    regions = regions_of(run)
    assert {place: each["reached"] for place, each in regions.items()} == REACHED
    assert {each["device_ns"] for each in regions.values()} == {None}
    assert "OpenACC regions ran on the host" in run.text
    assert "jacobi.c:14 compute" in run.text


def test_regions_stay_apart_with_no_debug_information(record):
    run = record.run([build("jacobi-bare", [JACOBI], "-O2", *ON_HOST, compiler="gcc")])

    assert sorted(each["reached"] for each in run.report["openacc"]) == [1, 5, 50, 50]
    assert "Build with -g" in run.notes["no_debug_info"]["fix"]


def test_a_plain_openmp_program_is_left_alone(record, tmp_path):
    source = tmp_path / "threads.c"
    source.write_text("""
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          int sum = 0;
          #pragma omp parallel for reduction(+ : sum) num_threads(3)
          for (int i = 1; i <= 100; ++i) sum += i;
          printf("%d\\n", sum);
          fflush(stdout);
          return system("ls /proc/$PPID/task | wc -l");
        }
    """)
    program = build("threads", [source], "-fopenmp", compiler="gcc", folder=tmp_path)

    run = record.run([program])

    assert run.result.stdout == subprocess.check_output([program], text=True) == "5050\n3\n"
    assert run.report["capture"]["counts"]["processes"] == 0
    assert "OpenACC" not in run.text


def test_the_users_own_openacc_tool_is_still_loaded(record):
    run = record.run(["printenv", "ACC_PROFLIB"], env={"ACC_PROFLIB": "mine.so"})

    assert run.result.stdout.startswith("mine.so;/")


@pytest.fixture
def nvidias_runtime(double):
    flags = (*cxx_flags(), "-shared", "-fPIC", str(double / "libcuda.so.1"), "-ldl")
    library = build("libacchost.so", [DOUBLE / "openacc_runtime.cpp"], *flags, folder=double)
    return f"import ctypes; ctypes.CDLL({str(library)!r}).double_run_openacc()"


def test_nvidias_runtime_is_traced_through_cupti_and_answers_all_that_its_own_timing_did(
    record, nvidias_runtime
):
    run = record.python(nvidias_runtime)

    regions = regions_of(run)
    compute, data = (
        regions["/src/solver.f90", 21, "compute"],
        regions["/src/solver.f90", 10, "data"],
    )
    assert (compute["function"], compute["reached"], compute["device_ns"]) == ("solve", 2, 4000)
    assert compute["launches"] == [
        {
            "kernel": "solve_21_gpu",
            "grid": "65535x1x1",
            "block": "128x1x1",
            "times": {"count": 2, "total_ns": 4000, "min_ns": 1000, "max_ns": 3000},
        }
    ]
    assert compute["elapsed"]["total_ns"] >= 4000
    assert (data["reached"], data["uploads"]["bytes"], data["device_ns"]) == (1, 4000, 700)
    assert run.rows("SELECT subject, bytes FROM openacc WHERE bytes NOT NULL") == [("grid", 4000)]
    assert run.report["capture"]["complete"]
    assert "solver.f90:21 compute <<<65535, 128>>>" in run.text
    assert (
        "4.00 µs 2 2.00 µs 1.00 µs 3.00 µs solver.f90:21 compute solve_21_gpu<<<65535, 128>>>"
        in flat(gputime("report", run.path, "--rows", 0).stdout)
    )


def test_a_cupti_that_refuses_openacc_still_traces(record, nvidias_runtime):
    run = record.python(nvidias_runtime, env={"DOUBLE_NO_OPENACC": "1"})

    assert run.count("kernels") == 2
    assert "no_openacc" in run.notes
