"""Steps in programs that mark none. Times are in microseconds."""

import pytest

import gputime as library
from gputime.analyses.what_if.changes import Change
from tests.running import flat, gputime
from tests.staging import US, Stage


@pytest.fixture(params=[True, False], ids=["stacks", "no stacks"])
def stage(request):
    return Stage(request.param)


def kinds(made):
    return "".join(kind[0] for (kind,) in made.rows("SELECT kind FROM steps ORDER BY step"))


def text(made):
    return flat(" ".join(made.lines(160)))


def train(stage, steps=12, within=lambda step: None):
    for step in range(steps):
        stage.forward()
        within(step)
        stage.update()
    return stage.rows


def test_a_step_is_neither_a_layer_nor_an_epoch(make, stage):
    for _ in range(4):
        train(stage, 10)
        stage.copy("DtoH")
    made = make(stage.rows)

    assert kinds(made) == "s" * 39 + "p"
    assert made.report["step"]["median_ns"] == 1700 * US
    assert (
        made.report["accounting"][0]["steady_state"]["mean_step_ns"] == (39 * 1700 + 300) * US // 39
    )


def test_gradient_accumulation_is_one_step_for_each_update(make, stage):
    for _ in range(8):
        for _ in range(6):
            stage.copy("HtoD")
            stage.forward()
        stage.update()

    step = make(stage.rows).report["step"]
    assert (step["steps"], step["mean_ns"]) == (7, (6 * 1500 + 300) * US)


def test_kernels_that_change_with_the_shapes_do_not_hide_the_step(make, stage):
    for step in range(20):
        stage.forward()
        stage.launch(f"nvjet_tile_{step * 7 % 11}", 1990, line=20)
        stage.update()

    assert kinds(make(stage.rows)) == "s" * 19 + "p"


def test_slow_first_steps_are_warm_up_and_the_upload_is_no_advice(make, stage):
    for _ in range(50):
        stage.copy("HtoD", 1 << 24, us=4990)
    made = make(train(stage, within=lambda step: stage.pause(50_000 * (step < 2))))

    assert kinds(made) == "ww" + "s" * 9 + "p"
    assert made.report["step"]["whole_run"] == {
        "start_up": 250_010 * US,
        "warm_up": 2 * 51_700 * US,
        "steps": (10 * 1700 - 10) * US,
        "shutdown": 0,
    }
    assert not any("cop" in id for id in made.findings)
    assert "pageable_copies" in made.whole_run.findings
    assert "warm-up 103 ms (steps 0 to 1)" in text(made)


def test_another_loops_work_is_not_passed_off_as_start_up(make, stage):
    for _ in range(10):
        stage.launch("fill", us=1000, line=3)
    both = make(train(stage))

    assert "% of the kernel time lies before or after the steps" in text(both)
    assert "The costliest kernel outside the steady steps is fill." in text(both)
    assert "before or after the steps" not in text(make(train(Stage())))


def test_an_evaluation_is_set_apart_and_named(make):
    stage = Stage()

    def evaluate(step):
        with stage.at(40, "evaluate"):
            for _ in range(3 * (step % 10 == 5)):
                stage.forward()

    made = make(train(stage, 22, evaluate))

    assert kinds(made) == "sssssossssssssso" + "sssssp"
    assert made.report["step"]["mean_ns"] == 1700 * US
    assert (
        "2 steps are left out: they also ran other work (evaluate), and took 5.90 ms each."
        in text(made)
    )


def test_decoding_has_a_step_for_each_token_apart_from_the_prefill(make, stage):
    for _ in range(3):
        with stage.at(50, "prefill"):
            for _ in range(4):
                stage.launch("flash::prefill", 1990, line=51)
        for _ in range(20):
            stage.forward()
            stage.copy("DtoH")

    step = make(stage.rows).report["step"]
    assert (step["mean_ns"], step["steps"], step["other_work"]["count"]) == (1500 * US, 57, 2)


@pytest.mark.parametrize(
    ("delay", "cause", "words"),
    [
        (lambda stage: stage.pause(9000), "cpu", "9.01 ms for CPU code after train.py:14 and before train.py:30."),
        (lambda stage: stage.call("cudaMalloc", 9000), "cuda_call", "cudaMalloc took 9.00 ms longer."),
        (lambda stage: stage.launch("mix", 8990, line=13), "gpu", "the GPU worked 8.99 ms longer, mostly in mix."),
    ],
)  # fmt: skip
def test_a_slow_step_counts_and_is_explained(make, delay, cause, words):
    stage = Stage()
    made = make(train(stage, 21, lambda step: step == 13 and delay(stage)))

    step = made.report["step"]
    assert (step["mean_ns"], step["median_ns"], step["max_ns"]) == (
        2150 * US,
        1700 * US,
        10_700 * US,
    )
    assert (step["slow"]["numbers"], step["slow"]["cause"]) == ([13], cause)
    assert "Step 13 took 10.7 ms: " in text(made)
    assert words in text(made)


@pytest.mark.parametrize(
    "names",
    [
        [f"stage{number}" for number in range(40)],
        ["twice", "over"] * 2,
        ["fill", *["cub::DeviceRadixSortOnesweepKernel"] * 8, "check"],
        [*["setup"] * 9, *(f"stage{number}" for number in range(90))],
    ],
    ids=["nothing repeats", "too few", "a library's passes", "a small loop"],
)
def test_no_step_is_invented(make, stage, names):
    for name in names:
        stage.launch(name)
    made = make(stage.rows)

    assert (made.report["step"], made.report["accounting"][0]["steady_state"], kinds(made)) == (
        None,
        None,
        "",
    )
    assert "No repeating step was found." in text(made)
    assert "No steps were found" in gputime("report", made.path, "--step", 1).stderr


def test_a_range_that_is_named_as_a_step_wins(make, stage):
    for _ in range(5):
        with stage.range("train_step"):
            train(stage, 3)

    step = make(stage.rows).report["step"]
    assert (step["range"], step["mean_ns"]) == ("train_step", 3 * 1700 * US)


def test_the_tables_and_what_if_are_for_one_step(make, stage):
    made = make(train(stage)).with_options(what_if=[Change("kernels", 2)])

    step = made.report["step"]
    assert [(row["name"], row["ns"], row["calls"]) for row in step["gpu"][:3]] == [
        (name, 360 * US, 4) for name in ("attend", "mix", "norm")
    ]
    assert step["calls"] == [{"name": "cudaLaunchKernel", "ns": 85 * US, "calls": 17}]
    assert made.report["gpu"][0]["calls"] == 48
    assert made.report["what_if"]["step"]["mean_ns"] == 1700 * US
    assert "the step of 1.70 ms would become" in text(made)


def test_what_if_halves_a_step_whose_launches_were_queued_long_before(record):
    run = record.python("""
        import double_cuda as cuda
        for _ in range(30):
            cuda.launch("first", ns=3_000_000)
            cuda.launch("second", ns=1_000_000)
        cuda.synchronize()
    """)

    step = run.with_options(what_if=[Change("kernels", 2)]).report["what_if"]["step"]
    assert (step["mean_ns"], step["low_ns"]) == pytest.approx((4e6, 2e6), rel=0.01)


def test_steps_can_be_chosen_from_the_command_line_and_the_library(make, stage):
    made = make(train(stage, within=lambda step: stage.pause(50_000 * (step == 0))))

    assert "Step: 51.7 ms (step 0)." in gputime("report", made.path, "--step", "0").stdout
    assert "(steps 10 to 11," in gputime("report", made.path, "--step", "10-99").stdout
    assert "numbered from 0 to 11" in gputime("report", made.path, "--step", "12").stderr
    assert "Write it like 12 or 10-20" in gputime("report", made.path, "--step", "5-3").stderr
    assert "Step:" not in gputime("report", made.path, "--whole-run").stdout
    with library.open(made.path) as profile:
        assert profile.report_on(step=(0, 1)).step.mean_ns == 26_700 * US
        assert profile.report_on(whole_run=True).step is None
        assert [row["warm_up"] for row in profile.steps] == [True] + [False] * 11
        assert len(profile.origins) == 12 * 17
