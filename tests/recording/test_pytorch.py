"""Layers, the backward link and `--operators`, against real PyTorch on the CPU.

TEST_PYTORCH_PYTHONS lists interpreters that have PyTorch. None of them has gputime installed.
"""

import textwrap
from pathlib import Path

import pytest

from tests.building import ROOT, TESTS, build
from tests.pythons import PYTORCH_PYTHONS
from tests.running import line_of

MODEL = """
    import os, sys, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(64, 64)

        def forward(self, x):
            mixed = self.mix(x)
            return torch.tanh(mixed)

    class Net(nn.Module):
        def __init__(self, reentrant):
            super().__init__()
            self.stem = nn.Conv2d(3, 4, 3, stride=2, padding=1)
            self.blocks = nn.ModuleList(Block() for _ in range(3))
            self.reentrant = reentrant

        def forward(self, x):
            x = self.stem(x).flatten(1)
            for block in self.blocks:
                x = block(x) if self.reentrant is None else checkpoint(block, x, use_reentrant=self.reentrant)
            return torch.relu(x)

    def train_step():
        loss = model(batch).sum(1).mean(0)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    torch.manual_seed(0)
    model, batch = Net(eval(sys.argv[1])), torch.randn(8, 3, 8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if "count" in sys.argv:
        with FlopCounterMode(display=False) as counter:
            train_step()
        sys.exit(print(counter.get_total_flops()))
    for _ in range(14):
        train_step()
        if "fork" in sys.argv and not os.fork():
            os._exit(torch._C._len_torch_dispatch_stack() + int(torch.zeros(1)))
        assert "fork" not in sys.argv or os.wait()[1] == 0
    print(model.stem.weight.sum().item())
"""


@pytest.fixture(
    params=PYTORCH_PYTHONS or [None], ids=lambda path: path and Path(path).parents[1].name
)
def train(request, record):
    if not request.param:
        pytest.skip("no PyTorch")
    script = record.folder / "train.py"
    script.write_text(textwrap.dedent(MODEL))
    command = [request.param, TESTS / "programs/launch_in_each_operator.py", script]

    def run(*arguments, options=()):
        return record.run([*command, *arguments], *options)

    run.python = request.param
    run.line_of = lambda text: line_of(script, text)
    return run


@pytest.mark.parametrize("reentrant", ["None", "False", "True"])
def test_a_backward_kernel_has_the_layer_and_line_of_its_forward_operation(train, reentrant):
    run = train(reentrant)

    rows = run.rows("""
        SELECT name, phase, layer_name, line, count(*) FROM origins WHERE step = 5 AND NOT recomputed
          AND name IN ('convolution', 'convolution_backward', 'addmm', 'mm',
                       'tanh', 'tanh_backward', 'threshold_backward')
        GROUP BY ALL
    """)
    stem, mix, tanh = map(train.line_of, ("self.stem(x)", "self.mix(x)", "torch.tanh"))
    expected = {
        ("convolution", "forward", "stem", stem, 1),
        ("convolution_backward", "backward", "stem", stem, 1),
        ("threshold_backward", "backward", None, train.line_of("torch.relu"), 1),
    }
    for block in (f"blocks.{number}" for number in range(3)):
        expected |= {
            ("addmm", "forward", f"{block}.mix", mix, 1),
            ("mm", "backward", f"{block}.mix", mix, 2),
            ("tanh", "forward", block, tanh, 1),
            ("tanh_backward", "backward", block, tanh, 1),
        }
    if reentrant == "True":  # there the nodes are made while the block runs again
        rows += run.rows("""
            SELECT name, phase, layer_name, line, count(*) FROM origins
            WHERE step = 5 AND recomputed AND name IN ('mm', 'tanh_backward') GROUP BY ALL
        """)
    assert set(rows) == expected
    again = "SELECT DISTINCT phase, layer_name FROM origins WHERE recomputed AND name = 'addmm' ORDER BY ALL"
    assert run.rows(again) == [
        ("backward", f"blocks.{number}.mix") for number in range(3) if reentrant != "None"
    ]
    assert run.rows(
        "SELECT DISTINCT phase FROM origins WHERE line = " + str(train.line_of("optimizer.step"))
    ) == [("optimizer",)]
    assert (run.count("steps"), run.notes, run.problems) == (14, {}, {})
    assert any(row["name"].startswith("Block ×3") for row in run.report["breakdown"]["rows"])


@pytest.mark.parametrize("reentrant", ["None", "True"])
def test_operators_give_the_flops_of_pytorchs_counter_and_change_no_result(train, reentrant):
    run = train(reentrant, options=["--operators"])

    step = run.report["step"]
    assert step["flops"]["flops"] == int(train(reentrant, "count").result.stdout)
    assert run.result.stdout == train(reentrant).result.stdout
    assert step["watched"]["count"] >= 3
    assert step["steps"] + step["watched"]["count"] < run.count("steps") == 14
    assert ("aten::addmm", "float32[64], float32[8,64], float32[64,64]") in run.rows(
        "SELECT operator, inputs FROM origins"
    )
    assert (run.notes, run.problems) == ({}, {})


@pytest.mark.parametrize("pace", [3, 8])
def test_the_hook_can_be_asked_to_switch_at_any_moment(train, record, pace):
    run = record.run(
        [
            train.python,
            TESTS / "programs/switch_everywhere.py",
            ROOT / "src/gputime/recording/operator_hook.py",
            pace,
        ]
    )

    assert run.result.stdout == "True True\n"


def test_a_worker_that_is_forked_during_the_watch_is_not_watched(train):
    run = train("None", "fork", options=["--operators"])

    assert (len(run.profile.processes), run.problems) == (1, {})


def test_an_unknown_pytorch_gets_a_note_and_is_never_called(record):
    library = build(
        "libtorch_cpu.so",
        [TESTS / "programs/unknown_pytorch.cpp"],
        "-shared",
        "-fPIC",
        folder=record.folder,
    )
    run = record.python(f"""
        import _thread, ctypes, time, double_cuda as cuda
        ctypes.CDLL({str(library)!r})
        cuda.launch("forward")
        _thread.start_new_thread(exec, (compile(
            "ctypes.CDLL(None).prctl(15, b'pt_autograd_0'); cuda.launch('backward'); time.sleep(9)",
            "/site-packages/torch/engine.py", "exec"), globals()))
        time.sleep(1)
    """)

    assert "PyTorch 7.1" in run.notes["unknown_pytorch"]["message"]
    assert run.rows(
        "SELECT name, phase, if(file LIKE '%program.py', line, NULL) FROM origins ORDER BY start_ns"
    ) == [("forward", "other", 4), ("backward", "backward", None)]
