"""Findings and layers on recordings of examples/ and tests/gpu/programs, made on an H100."""

import pytest

from tests.kernel_flaws import FLAWS, flawed_line
from tests.profiles import MS


@pytest.mark.parametrize(
    ("name", "id", "mended_ms"),
    [
        ("layout_conversions", "layout_conversions", 64.3),
        ("unaligned_matmul", "unaligned_matmul", 36.2),
        ("fft_convolutions", "no_tensor_cores", 20.6),
        ("optimizer", "unfused_elementwise", 11.1),
    ],
)
def test_the_measured_step_of_the_mended_program_is_in_the_range(stored, name, id, mended_ms):
    top = stored(name).report["findings"][0]

    low, high = top["step_after_fix_ns"]
    assert top["id"] == id
    assert low <= mended_ms * MS <= high <= 2 * low


def test_one_stages_blocks_are_told_from_the_other_stages(stored):
    assert "layer1 > Bottleneck ×3 > bn3" in "\n".join(stored("layout_conversions").lines())


def test_compiling_for_the_set_up_is_no_finding(stored):
    assert stored("planted_flax").findings == {}


def test_cudnns_nested_graphs_have_their_layers(stored):
    run = stored("well_tuned_flax")
    heavy = "origins WHERE kind IN ('matrix product', 'attention') AND step NOT NULL"

    assert run.count(f"{heavy} AND layer NOT NULL") == run.count(heavy) > 1000


def test_a_decorator_is_no_layer_of_a_compiled_model(stored):
    run = stored("well_tuned_compiled")

    assert run.findings == {}
    assert run.count("origins WHERE layer LIKE 'LlamaForCausalLM > model (LlamaModel) > %'") > 1000
    assert run.count("origins WHERE layer LIKE '%> model > %'") == 0


def test_real_pc_samples_lead_to_the_flawed_lines(stored):
    run = stored("kernel_flaws")

    hottest = {each["name"]: each["lines"][0]["line"] for each in run.report["kernel_lines"]}
    for kernel in hottest.keys() - {"sides", "leaders"}:  # whose flaw is a branch before that line
        assert hottest[kernel] == flawed_line(kernel)
    assert len(hottest) >= 4
    assert {id: each["place"] for id, each in run.findings.items()} == {
        FLAWS[kernel]: f"kernel_flaws.cu:{flawed_line(kernel)}"
        for kernel in ("one_sum", "row_sums", "columns")
    }


def test_real_nccl_ranks_give_their_sizes_their_straggler_and_their_hang(stored):
    slow, hung = stored("ranks_slow"), stored("ranks_size")

    assert slow.count("collectives WHERE name = 'all-reduce' AND bytes = 200400") == 20
    assert slow.report["ranks"]["straggler"]["rank"] == 1
    assert "decode_batch" in slow.report["ranks"]["straggler"]["function"]
    entered = hung.report["ranks"]["hang"]["entered"]
    assert sorted((each["ranks"], each["bytes"]) for each in entered) == [
        ([0], 4000),
        ([1], 4_004_000),
    ]
    assert "Their logs reach" in hung.problems["ended_early"]["message"]
