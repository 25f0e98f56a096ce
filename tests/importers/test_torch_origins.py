"""A torch.profiler trace gives its modules, operators, shapes and forward-backward links."""

import json

MAIN, BACKWARD = 10, 11


def event(category, name, start, end, thread=MAIN, **arguments):
    place = {"pid": MAIN, "tid": thread, "ts": start, "dur": end - start}
    return {"ph": "X", "cat": category, "name": name, **place, "args": arguments}


def operator(name, start, sequence, thread=MAIN, **arguments):
    """An operator of 10 µs that launches one kernel."""
    link = {"Sequence number": sequence, "Fwd thread id": 0} if sequence else {}
    return [
        event("cpu_op", name, start, start + 10, thread, **link, **arguments),
        event("cuda_runtime", "cudaLaunchKernel", start + 1, start + 2, thread, correlation=start),
        event("kernel", f"kernel_{start}", start + 3, start + 9, 7, correlation=start, device=0),
    ]


def node(start, sequence):
    link = {"Sequence number": sequence, "Fwd thread id": 1}
    name = "autograd::engine::evaluate_function: MmBackward0"
    return [
        event("cpu_op", name, start - 1, start + 11, BACKWARD, **link),
        *operator("aten::mm", start, None, BACKWARD),
    ]


def test_each_kernel_gets_its_layer_phase_function_and_shapes(load, tmp_path):
    shapes = {
        "Input Dims": [[8, 4], [4, 2], [], []],
        "Input type": ["c10::BFloat16", "float", "ScalarList", "Scalar"],
        "Concrete Inputs": ["", "", "[1, 2]", "0.5"],
    }
    events = [
        *node(200, 6), *node(220, 5), *node(240, 99),  # in any order
        event("python_function", "train.py(3): main", 1, 400),
        event("python_function", "nn.Module: Net_0", 5, 100),
        event("python_function", "model.py(12): forward", 6, 99),
        event("python_function", "nn.Module: Linear_10", 49, 70),
        event("python_function", "nn.Module: Linear_9", 19, 40),
        event("cpu_op", "aten::detach", 7, 8, **{"Sequence number": 5, "Fwd thread id": 0}),
        *operator("aten::mm", 20, 5, **shapes), *operator("aten::mm", 50, 6),
        event("user_annotation", "Optimizer.step#SGD.step", 299, 320), *operator("aten::add_", 300, None),
    ]  # fmt: skip
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))

    run = load(tmp_path / "trace.json")
    assert run.rows(
        "SELECT phase, layer, line, operator, inputs FROM origins ORDER BY start_ns"
    ) == [
        ("forward", "Net > Linear_0", 12, "aten::mm", "bfloat16[8,4], float32[4,2], [1,2], _"),
        ("forward", "Net > Linear_1", 12, "aten::mm", None),
        ("backward", "Net > Linear_1", 12, "aten::mm", None),
        ("backward", "Net > Linear_0", 12, "aten::mm", None),
        ("backward", None, None, "aten::mm", None),
        ("optimizer", None, 3, "aten::add_", None),
    ]
