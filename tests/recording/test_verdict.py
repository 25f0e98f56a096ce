import sys

import pytest

from tests.running import by_name, clean_environment


def misbehaving(how, amount):
    return f"""
        import double_cuda as cuda
        cuda.misbehave({how!r}, {amount})
        cuda.launch_many(10, ns=1000)
        cuda.synchronize()
    """


def test_launches_without_kernels_are_counted(record):
    run = record.python(misbehaving("lose kernels", 4))

    assert run.problems["missing_kernels"]["message"] == "4 of 10 launches have no kernel record."
    assert run.result.stderr.splitlines()[1] == "Capture incomplete."


def test_untimed_kernels_are_counted_and_kept_out_of_times(record):
    run = record.python(misbehaving("leave untimed", 3))

    work = by_name(run.report["gpu"])["work"]
    assert (work["calls"], work["total_ns"], work["mean_ns"], work["min_ns"]) == (
        10,
        7000,
        1000,
        1000,
    )
    assert list(run.problems) == ["untimed"]
    assert "3 records came with no timestamps" in run.text


@pytest.mark.parametrize(
    ("how", "problem"), [("drop", "dropped_by_cupti"), ("unknown kind", "unknown_kind")]
)
def test_each_loss_reaches_the_report_with_its_count(record, how, problem):
    run = record.python(misbehaving(how, 12))

    assert "12 records" in run.problems[problem]["message"]


def test_a_program_that_never_uses_cuda_is_told_so(record):
    assert list(record.run(["true"]).problems) == ["no_cuda"]


def test_a_log_cut_short_is_no_proof_that_cuda_went_unused(record):
    run = record.python("""
        import os, time, nvtx
        nvtx.mark("starting")
        time.sleep(0.25)
        os._exit(0)
    """)

    assert list(run.problems) == ["ended_early"]


def test_with_no_driver_the_program_runs_and_its_ranges_are_recorded(record, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")  # hides a real driver, if there is one
    record.environment, record.options = clean_environment(LD_LIBRARY_PATH=tmp_path), ()
    run = record.python("import nvtx; nvtx.push_range('load'); nvtx.pop_range(); print('ran')")

    assert run.result.stdout == "ran\n"
    assert list(run.problems) == ["no_driver"]
    assert run.rows("SELECT name FROM ranges") == [("load",)]


def test_a_cupti_that_refuses_is_named_and_the_program_is_unharmed(record):
    run = record.python(misbehaving("drop", 0), env={"DOUBLE_CUPTI_REFUSES": "1"})

    assert "CUPTI_ERROR_NOT_INITIALIZED" in run.problems["cupti_failed"]["message"]


def test_a_flag_after_the_program_gets_the_corrected_command(record):
    run = record.run(["false", "input.dat", "--calls", "all"], status=1)

    assert "`gputime --calls all false input.dat`" in run.text


@pytest.mark.parametrize(
    ("command", "corrected"),
    [
        ("docker run --gpus all image ./app 3", "docker run --gpus all image gputime ./app 3"),
        ("srun -n 4 python train.py", "srun -n 4 gputime python train.py"),
    ],
)
def test_a_lost_injection_gets_the_corrected_command(record, tmp_path, command, corrected):
    relay = tmp_path / command.split()[0]
    relay.write_text(f"#!{sys.executable}\n")
    relay.chmod(0o755)
    run = record.run(command.split(), env={"PATH": str(tmp_path)})

    assert list(run.problems) == ["injection_lost"]
    assert f"`{corrected}`" in run.text


def test_a_cupti_that_repeats_ids_is_not_taken_to_have_lost_kernels(record):
    run = record.python("""
        import double_cuda as cuda
        for _ in range(3):
            cuda.misbehave("next correlation", 7)
            cuda.launch()
    """)

    assert (run.count("kernels"), list(run.problems)) == (3, ["repeated_ids"])
