"""The layer, phase, line, operator and kind of GPU work, and every way to ask for them."""

import csv
import json

import numpy as np
import pytest

from gputime.frameworks.pytorch_flops import flops_of
from gputime.model.selection import Selection
from gputime.profile.columns import Texts, records_of
from gputime.recording.generated_code import model_lines
from gputime.reports.names import short_names
from tests.running import by_name, gputime, line_of
from tests.staging import US, Stage

PACKAGE = "/env/site-packages/transformers/modeling.py"


def trained(block_us=lambda number: 100, blocks=12):
    """A model of numbered blocks with two layers each, whose backward pass takes twice as long."""
    stage = Stage()

    def run(name, us):
        stage.launch(name, us)
        with stage.frame(kind="backward", function="MmBackward0"):
            stage.launch(f"{name}_backward", 2 * us)

    for _ in range(6):
        with stage.at(7), stage.layer("Net", 1), stage.at(20, "Net.forward", PACKAGE):
            for number in range(blocks):
                block = 100 + 3 * number
                with stage.layer("Block", block, 1, f"layers.{number}"):
                    with (
                        stage.layer("Attention", block + 1, block, "attn"),
                        stage.at(30, "attend", PACKAGE),
                    ):
                        run("nvjet_scores", 3 * block_us(number))
                    with stage.layer("Mlp", block + 2, block, "mlp"), stage.at(40, "mix", PACKAGE):
                        run("mine", block_us(number))
        with stage.at(8):
            run("loss", 10)
        stage.update()
    return stage.rows


def rows_of(made, **options):
    rows = made.with_options(**options).report["breakdown"]["rows"]
    return [(row["name"], row["forward_ns"] // US, row["backward_ns"] // US) for row in rows]


def test_repeated_blocks_fold_into_one_row_with_both_passes(make):
    made = make(trained())

    assert rows_of(made) == [
        ("Block ×12 > attn", 3600, 7200),
        ("Block ×12 > mlp", 1200, 2400),
        ("optimizer", 0, 0),
        (None, 10, 20),
    ]
    assert made.report["step"]["phases"] == {
        "forward": 4810 * US,
        "backward": 9620 * US,
        "optimizer": 270 * US,
        "other": 0,
    }
    assert (
        " 10.8 ms  3.60 ms   7.20 ms  Block ×12 > attn  Attention, modeling.py:30" in made.lines()
    )
    assert len(rows_of(made, by="layer", unfold=True)) == 26


def test_a_block_that_is_unlike_the_others_keeps_its_row(make):
    made = make(trained(lambda number: 2000 if number == 5 else 100))

    assert [name for name, *_ in rows_of(made)[:2]] == ["layers.5", "Block ×11 [0, 1, 2, …]"]


def test_each_grouping(make):
    made = make(trained())

    assert rows_of(made, by="line") == [
        ("train.py:7", 4800, 9600),
        ("train.py:30", 0, 0),
        ("train.py:8", 10, 20),
    ]
    assert rows_of(made, by="line", unfold=True)[:2] == [
        ("modeling.py:30", 3600, 7200),
        ("modeling.py:40", 1200, 2400),
    ]
    assert [name for name, *_ in rows_of(made, by="phase")] == ["backward", "forward", "optimizer"]
    assert [name for name, *_ in rows_of(made, by="kind")] == [
        "matrix product",
        "other",
        "elementwise",
    ]
    assert rows_of(made, by="layer", whole_run=True)[0] == ("Block ×12 > attn", 6 * 3600, 6 * 7200)
    assert "record with `--operators`" in gputime("report", made.path, "--by", "operator").stdout
    table = gputime("report", made.path, "--by", "phase", "--format", "csv").stdout
    assert next(csv.DictReader(table.splitlines()))["gpu_ns"] == str(9620 * US)


@pytest.mark.parametrize(
    ("text", "kernels"),
    [("attention", 24), ("layers.1", 4), ("layers.1.mlp", 2), ("Block ×12 > mlp", 24), ("Net", 48)],
)
def test_a_layer_selects_its_work_in_every_table(make, text, kernels):
    report = make(trained()).with_options(selection=Selection(layer=text)).report

    assert sum(row["calls"] for row in report["step"]["gpu"]) == kernels
    assert sum(row["calls"] for row in report["gpu"]) == 6 * kernels
    assert report["calls"][0]["calls"] == 6 * kernels


def test_an_unknown_layer_is_an_error_that_says_how_to_list_them(make):
    result = gputime("report", make(trained()).path, "--layer", "'); DROP (")

    assert (result.returncode, "--by layer" in result.stderr) == (2, True)


def test_the_origins_table_has_a_row_for_each_piece_of_work(make):
    made = make(trained(blocks=2), trained(blocks=2))

    assert made.count("origins") == made.count("gpu_work")
    assert made.rows("""
        SELECT step, phase, layer, layer_name, kind, file, line, library_line FROM origins
        WHERE process = 1 AND step = 2 ORDER BY start_ns LIMIT 1 OFFSET 5
    """) == [
        (2, "backward", "Net > layers.1 (Block) > attn (Attention)", "layers.1.attn", "matrix product",
         "/home/train.py", 7, 30)
    ]  # fmt: skip


def test_exports_carry_the_origins(make, tmp_path):
    made = make(trained(blocks=1))
    for format_ in ("folded", "chrome", "perfetto"):
        assert (
            gputime("export", made.path, "--to", format_, "-o", tmp_path / format_).returncode == 0
        )

    stacks = dict(line.rsplit(" ", 1) for line in (tmp_path / "folded").read_text().splitlines())
    assert stacks["backward;main (train.py:7);Net;layers.0 (Block);mlp (Mlp);mine_backward"] == str(
        6 * 200 * US
    )
    assert sum(map(int, stacks.values())) == made.value(
        "SELECT sum(end_ns - start_ns) FROM kernels"
    )
    arguments = by_name(json.loads((tmp_path / "chrome").read_text())["traceEvents"])["mine"][
        "args"
    ]
    assert (arguments["source_line"], arguments["phase"]) == ("/home/train.py:7", "forward")
    assert b"/home/train.py:7" in (tmp_path / "perfetto").read_bytes()


@pytest.mark.parametrize("options", [[], ["--paused"]])
def test_a_graphs_kernels_have_the_lines_and_ranges_of_their_capture(record, options):
    command = record.script("""
        import nvtx, double_cuda as cuda
        with cuda.Graph() as graph:
            with nvtx.annotate("encoder"):
                cuda.launch("encode", ns=3000)
            cuda.launch("decode", ns=1000)
        cuda.profiler_start()
        for _ in range(8):
            graph.replay()
        cuda.synchronize()
    """)
    run = record.run(command, *options)

    assert dict(run.rows("SELECT DISTINCT name, line FROM origins")) == {
        name: line_of(command[1], f'"{name}"') for name in ("encode", "decode")
    }
    assert run.count("steps") == 8
    assert by_name(run.report["ranges"])["encoder"]["gpu_ns"] == 8 * 3000
    assert by_name(run.report["step"]["ranges"])["encoder"]["gpu_ns"] == 3000
    inside = run.with_options(selection=Selection(range="encoder")).report["gpu"]
    assert [(row["name"], row["calls"]) for row in inside] == [("encode", 8)]


CHILDREN = """
    import double_cuda as cuda
    with cuda.Graph() as one:
        cuda.launch("lone")
    with cuda.Graph() as inner:
        cuda.launch("nested")
    with cuda.Graph() as two:
        cuda.launch("clear")
        two.add(inner, "{call}")
        cuda.launch("multiply")
    with cuda.Graph() as graph:
        cuda.launch("before")
        {between}
        graph.add(two, "{call}")
        cuda.launch("after")
        graph.add(one, "{call}")
    graph.replay()
    cuda.synchronize()
"""


@pytest.mark.parametrize("call", ["cuGraphAddChildGraphNode", "cuGraphAddNode"])
def test_a_child_graphs_kernels_have_the_lines_of_their_capture(record, call):
    command = record.script(CHILDREN.format(call=call, between=""))

    assert dict(record.run(command).rows("SELECT name, line FROM origins")) == {
        name: line_of(command[1], f'"{name}"')
        for name in ("before", "clear", "nested", "multiply", "after", "lone")
    }


def test_beside_a_conditional_node_they_have_the_line_of_the_replay(record):
    command = record.script(CHILDREN.format(call="cuGraphAddNode", between="graph.loop(2)"))

    lines = dict(record.run(command).rows("SELECT name, line FROM origins"))
    assert lines["after"] == line_of(command[1], '"after"')
    assert {lines[name] for name in ("clear", "multiply", "lone")} == {
        line_of(command[1], "graph.replay")
    }


def test_an_xla_kernel_has_the_layer_and_the_phase_that_xla_names(make):
    stage = Stage()
    for path in (
        "jvp(Net)/Block_0/Dense_1/dot_general",
        "transpose(jvp(Net))/Block_0/Dense_1/transpose",
        "add",
    ):
        with stage.range(f"Thunk:#name=jit(update)/{path},hlo_op=fusion.3#", domain="TSL"):
            stage.launch()

    assert make(stage.rows).rows(
        "SELECT phase, layer, operator FROM origins ORDER BY start_ns"
    ) == [
        ("forward", "Net > Block_0 > Dense_1", "dot_general"),
        ("backward", "Net > Block_0 > Dense_1", "transpose"),
        ("other", None, "add"),
    ]


def test_flop_rates_are_against_this_gpus_peak(make):
    stage = Stage()
    for _ in range(6):
        with stage.range(
            "aten::mm", kind="operator", inputs="bfloat16[5000,2000], bfloat16[2000,5000]"
        ):
            stage.launch("nvjet_product", 190, line=3)
        with stage.range("aten::relu", kind="operator", inputs="bfloat16[5000,5000]"):
            stage.launch("relu", 790, line=4)
    made = make([("devices", {"device": 0, "name": "NVIDIA A100-SXM4-80GB"}), *stage.rows])

    step = made.report["step"]
    assert step["flops"] == {
        "flops": 10**11,
        "flops_per_s": pytest.approx(1e14),
        "utilisation": pytest.approx(100 / 312),
        "is_lower_bound": False,
    }
    assert by_name(step["operators"])["aten::mm"]["flops_per_s"] == pytest.approx(1e11 / 190e-6)
    assert (
        "mm bfloat16[5000,2000] [2000,5000]"
        in gputime("report", made.path, "--by", "operator").stdout
    )
    assert make(stage.rows).report["step"]["flops"]["utilisation"] is None


@pytest.mark.parametrize(
    "inputs", ["", "_, _", "float32[2]", "[" * 900, "a[1,2], __import__('os')", "a[1,-"]
)
def test_inputs_that_fit_no_formula_give_no_flops(inputs):
    assert flops_of("aten::mm", inputs) is None


def test_short_names_keep_the_operation_and_the_alignment():
    elementwise = (
        "void at::native::vectorized_elementwise_kernel<{}, at::native::BinaryFunctor<{t}, {t}, {t}, "
        "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 3ul> >(int, Functor)"
    )
    cast = (
        "void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(at::TensorIteratorBase&)"
        "::{{lambda()#3}}::operator()() const::{{lambda()#{}}}::operator()() const::{{lambda({})#1}}>(int)"
    )
    names = [
        elementwise.format(4, t="float"),
        elementwise.format(8, t="c10::BFloat16"),
        cast.format(7, "float"),
        cast.format(4, "long"),
        "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_32x2_nn_align1>(Params)",
    ]
    multiply, other_multiply, to_float, to_long, product = short_names(names, 50).values()

    assert (
        "MulFunctor" in multiply and "MulFunctor" in other_multiply and "BFloat16" in other_multiply
    )
    assert (to_float[-7:], to_long[-6:]) == ("[float]", "[long]")
    assert product.endswith("align1>")


def test_ranges_are_sorted_by_gpu_time_and_a_librarys_show_only_if_they_matter(make):
    stage = Stage()
    with stage.range("long on the CPU"):
        stage.pause(9000)
        with stage.range("cub::DeviceScan", domain="CCCL"):
            stage.launch("scan", 10)
    with stage.range("long on the GPU"), stage.range("cub::DeviceSort", domain="CCCL"):
        stage.launch("sort", 1000)
    made = make(stage.rows)

    names = [line.split("  ")[-1] for line in made.lines() if "long on" in line or "CCCL" in line]
    assert (sorted(names[:2]), names[2:]) == (
        ["CCCL:cub::DeviceSort", "long on the GPU"],
        ["long on the CPU"],
    )
    assert "DeviceScan" in gputime("report", made.path, "--rows", 0).stdout


def test_a_generated_line_belongs_to_the_last_node_that_begins_there():
    tracebacks = [f'  File "model.py", line {line}, in forward\n' for line in (3, 8)]
    records = {
        "generated_file": Texts(np.zeros(2, int), ["output.py"]),
        "generated_line": np.array([40, 40]),
        "traceback": Texts(np.arange(2), tracebacks),
    }

    assert [each["line"] for each in records_of(model_lines(records, False))] == [8]
