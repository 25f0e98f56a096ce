import sys

import pytest

from gputime.analyses.report import ReportOptions
from gputime.analyses.what_if.changes import Change
from gputime.cuda.occupancy import Multiprocessor, occupancy
from tests.gpu.cuda_programs import EXAMPLES, PROGRAMS
from tests.gpu.recorder import findings_without_the_wait
from tests.running import by_name, line_of, report_of


@pytest.mark.parametrize(
    "example",
    [
        *sorted(each.name for each in EXAMPLES.glob("*.cu")),
        "module_loading.py",
        pytest.param("compilation.py", marks=[pytest.mark.needs("jax"), pytest.mark.shares_gpu]),
    ],
)
def test_each_finding_fires_on_its_flaw_and_not_on_the_fix(record, nvcc, example):
    source = EXAMPLES / example
    command = [nvcc(source)] if source.suffix == ".cu" else [sys.executable, source]

    assert source.stem in findings_without_the_wait(record.run(command))
    assert source.stem not in findings_without_the_wait(record.run([*command, "fixed"]))


@pytest.mark.parametrize("id", ["pageable_copies", "small_copies", "small_grid"])
def test_the_mended_step_lies_in_the_projected_range(record, nvcc, id):
    flawed, mended = record.run_each(
        [[nvcc("partly_flawed.cu"), id, *more] for more in ([], ["fixed"])]
    )

    (low, high), step_ns = (
        flawed.findings[id]["step_after_fix_ns"],
        mended.report["step"]["mean_ns"],
    )
    print(
        f"{id}: {flawed.report['step']['mean_ns']}, projected {low} to {high}, measured {step_ns}"
    )
    assert low <= step_ns <= high


@pytest.mark.needs("torch")
def test_a_starved_loader_is_the_top_finding_with_its_lines_and_a_fed_one_has_no_gaps(record):
    script = EXAMPLES / "idle_gaps.py"
    starved, fed = (
        record.run([sys.executable, script]),
        record.run([sys.executable, script, "fixed"]),
    )

    top, *_ = findings_without_the_wait(starved).values()
    assert top["id"] == "idle_gaps"
    assert top["evidence"]["line_before"] == f"idle_gaps.py:{line_of(script, 'optimiser.step')}"
    assert top["evidence"]["line_after"] == f"idle_gaps.py:{line_of(script, 'sample.cuda')}"
    assert list(findings_without_the_wait(fed)) == ["no_tensor_cores"]

    backward, forward, *_ = fed.report["source_lines"]
    assert (backward["backward"], forward["backward"]) == (True, False)
    for each in (forward, backward):
        assert (each["file"], each["line"]) == (str(script), line_of(script, "model(batch)"))
    assert fed.report["accounting"][0]["steady_state"]["range"] == "step"


@pytest.mark.shares_gpu
def test_native_stacks_land_on_the_lines_that_launch(record, nvcc):
    run = record.run([nvcc("lines.cu")], "--stacks", "native", "--calls", "all")

    source = PROGRAMS / "lines.cu"
    assert [
        (each["file"], each["line"], each["launches"]) for each in run.report["source_lines"]
    ] == [
        (str(source), line_of(source, "// first"), 1),
        (str(source), line_of(source, "// second"), 2),
    ]
    calls = by_name(run.report["calls"])
    assert calls["cudaLaunchKernel"]["by_library"] == {}
    assert calls["cuLibraryLoadData"]["by_library"] == {"libcudart": 1}


@pytest.mark.shares_gpu
def test_theoretical_occupancy_equals_the_drivers(record, nvcc):
    run = record.run([nvcc("occupancy.cu")])

    major, minor, *limits = run.profile.row("""
        SELECT compute_major, compute_minor, warps_per_sm, registers_per_sm, shared_bytes_per_sm, blocks_per_sm
        FROM devices WHERE device = 0
    """)
    launches = run.rows("""
        SELECT block_x, registers, static_shared_bytes + dynamic_shared_bytes, carveout_percent
        FROM kernels ORDER BY correlation
    """)
    ours = [occupancy(Multiprocessor((major, minor), *limits), *each).blocks for each in launches]
    assert ours == list(map(int, run.result.stdout.split()))


@pytest.mark.parametrize("scenario", ["gpu-bound", "launch-bound", "two-streams", "half-host"])
def test_what_if_is_within_a_tenth_of_a_real_rerun(record, nvcc, scenario):
    runs = {
        speed: record.run([nvcc("what_if.cu"), scenario, speed], "--paused") for speed in (1, 2, 6)
    }

    for speed in (2, 6):
        what_if = report_of(runs[1].profile, ReportOptions(what_if=[Change("kernels", speed)]))[
            "what_if"
        ]
        real_ns = runs[speed].report["accounting"][0]["wall_ns"]
        print(
            f"{scenario} {speed}x: {what_if['wall_ns']} -> {what_if['projected_ns']}, really {real_ns}"
        )
        assert what_if["projected_ns"] == pytest.approx(real_ns, rel=0.1)
