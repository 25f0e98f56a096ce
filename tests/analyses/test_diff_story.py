"""What `diff` says about steps, and its gates. Times are in microseconds."""

import json
import random
from itertools import product

import pytest

from gputime.errors import GputimeError
from gputime.reports.diff import diff
from tests.profiles import RECORDINGS
from tests.running import flat, gputime
from tests.staging import US, Stage

ALLOCATING = """
    import sys, double_cuda as cuda
    cuda.allocate(1 << 40, 10**9)
    cuda.allocate(1 << 30, int(sys.argv[1]))
    cuda.launch()
    sys.exit(int(sys.argv[2]))
"""


def trained(steps=20, slow_block=None, kernel="nvjet_scores", pause_us=lambda step: 0):
    """A step takes 10 ms: four blocks with two layers each, and then the loss."""
    stage = Stage()
    for step in range(steps):
        with stage.at(7), stage.layer("Net", 1):
            for number in range(4):
                block = 100 + 3 * number
                with stage.layer("Block", block, 1, f"layers.{number}"):
                    with stage.layer("Attention", block + 1, block, "attn"):
                        stage.launch(kernel, 990 if kernel == "nvjet_scores" else 490)
                    with stage.layer("Mlp", block + 2, block, "mlp"):
                        stage.launch("mix", 1990 if number == slow_block else 990)
        stage.launch("loss", 1890, line=8)
        stage.copy("DtoH")
        stage.pause(pause_us(step))
    return stage.rows


@pytest.fixture
def compared(make):
    return lambda old, new, **options: diff(make(old).profile, make(new).profile, **options)


def test_runs_of_different_length_are_equal_step_for_step(compared):
    result = compared(trained(20), trained(35))

    assert (result.step.change_ns, result.parts, result.work, result.findings) == (0, [], [], [])
    assert not result.rose_above(0, "step")
    assert result.rose_above(5)  # the total of the kernels


def test_a_slower_layer_fails_the_gate_and_is_named(make):
    result = gputime(
        "diff", make(trained()).path, make(trained(slow_block=2)).path, "--fail-above", "step=5"
    )

    assert result.returncode == 1
    assert result.stdout.startswith("The step went from 10.0 ms to 11.0 ms (+10.0%).")
    assert "+1.00 ms 990 µs 1.99 ms layers.2.mlp (Mlp) train.py:7" in flat(result.stdout)
    assert "The step time rose by more than 5%" in result.stderr


def test_a_slower_cpu_fails_the_gate_and_is_named(compared):
    result = compared(trained(), trained(pause_us=lambda step: 1000))

    assert (result.rose_above(5, "step"), result.rose_above(5)) == (True, False)
    assert [(each.name, each.change_ns) for each in result.parts] == [("GPU idle", 1000 * US)]
    assert [(each.status, each.id, each.place) for each in result.findings] == [
        ("came", "idle_gaps", "train.py:7")
    ]


def test_noise_passes_and_stalls_that_recur_do_not(compared):
    def noisy(seed):
        chance = random.Random(seed)
        return trained(12, pause_us=lambda step: chance.randrange(6000))

    assert not any(
        compared(noisy(seed), noisy(seed + 100)).rose_above(5, "step") for seed in range(5)
    )
    assert not compared(trained(), trained(pause_us=lambda step: 30_000 * (step == 9))).rose_above(
        5, "step"
    )
    assert compared(trained(), trained(pause_us=lambda step: 30_000 * (step % 5 == 4))).rose_above(
        5, "step"
    )


def test_kernels_that_replace_each_other_are_one_row(compared):
    result = compared(trained(), trained(kernel="flash"))

    (row,) = result.work
    assert (row.old_names, row.new_names, row.origin, row.change_ns) == (
        ["nvjet_scores"],
        ["flash"],
        "Attention",
        -2000 * US,
    )
    assert [each.name for each in result.parts] == ["layers.*.attn (Attention)"]
    assert [each.name for each in compared(trained(), trained(slow_block=0), by="line").parts] == [
        "train.py:7"
    ]


def test_a_gate_with_nothing_to_compare_says_so(compared, make):
    once = Stage()
    once.launch()

    with pytest.raises(GputimeError, match="No steps were found in the new run"):
        compared(trained(), once.rows).rose_above(5, "step")
    with pytest.raises(GputimeError, match="No allocations on the GPU were recorded in either run"):
        compared(trained(), trained()).rose_above(5, "memory")
    result = gputime("diff", make([]).path, make([]).path, "--fail-above", "5")
    assert (result.returncode, "has no kernels" in flat(result.stderr)) == (2, True)
    assert gputime("diff", "a", "b", "--fail-above", "speed=5").returncode == 2


def test_more_memory_fails_with_its_line_and_a_crash_never_passes(record):
    program = record.script(ALLOCATING)
    old, larger, crashed = (
        record.run([*program, size, status], status=status).path
        for size, status in ((10**6, 0), (201 * 10**6, 0), (10**6, 1))
    )

    result = gputime("diff", old, larger, "--fail-above", "memory=10", "--fail-above", "1000")
    assert result.returncode == 1
    assert "from 1.00 GB to 1.20 GB (+20.0%), mostly at program.py:4." in flat(result.stdout)
    assert gputime("diff", old, larger, "--fail-above", "memory=25").returncode == 0
    for gate in ("5", "memory=10", "step=5"):
        result = gputime("diff", old, crashed, "--fail-above", gate)
        assert (result.returncode, "exited with status 1" in flat(result.stderr)) == (2, True)


def test_real_runs(load):
    def between(old, new):
        return diff(
            load(RECORDINGS / f"{old}.zip").profile, load(RECORDINGS / f"{new}.zip").profile
        )

    fused = between("llama_train", "llama_operators")
    assert fused.parts[0].name == "model.layers.*.self_attn (LlamaAttention)"
    assert ("went", "unfused_attention") in [(each.status, each.id) for each in fused.findings]
    stalled = between("stall_workers_fixed", "stall_garbage")
    assert stalled.rose_above(5, "step")
    assert (stalled.parts[0].name, stalled.findings[0].cause) == ("GPU idle", "garbage_collection")


def test_json_has_the_story(make):
    result = gputime(
        "diff", make(trained()).path, make(trained(slow_block=1)).path, "--format", "json"
    )

    content = json.loads(result.stdout)
    assert (content["step"]["change_percent"], content["by"], list(content["why_null"])) == (
        10,
        "layer",
        ["memory"],
    )


def test_a_block_is_named_if_several_of_its_layers_share_the_change(compared):
    def blocks(slow_block):
        stage = Stage()
        for _ in range(20):
            with stage.at(7), stage.layer("Net", 1):
                for number, part in product(range(4), range(2)):
                    block = 100 + 3 * number
                    with (
                        stage.layer("Block", block, 1, f"layers.{number}"),
                        stage.layer("Linear", block + 1 + part, block, f"mlp.{part}"),
                    ):
                        stage.launch("mix", 1490 if number == slow_block else 990)
            stage.copy("DtoH")
        return stage.rows

    (part,) = compared(blocks(None), blocks(2)).parts
    assert (part.name, part.change_ns) == ("layers.2.mlp.* (Linear)", 1000 * US)
