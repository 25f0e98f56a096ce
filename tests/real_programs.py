"""What must hold for the recordings of tests/gpu/programs/real, whether they are fresh or stored."""

import json
from collections import Counter, defaultdict
from statistics import mean
from typing import NamedTuple


class Program(NamedTuple):
    command: str
    needs: tuple = ()
    unclocked_steps: tuple = ()  # which gputime finds, and the program does not time


_LLAMA = ("torch", "transformers")
PROGRAMS = {
    "llama_train": Program("llama.py train", _LLAMA),
    "llama_generate": Program("llama.py generate", _LLAMA, (0, 32, 64)),
    "llama_accumulate": Program("llama.py accumulate", _LLAMA),
    "llama_checkpointed": Program("llama.py checkpointed", _LLAMA),
    "planted_eager": Program("planted.py eager", ("torch",)),
    "planted_graph": Program("planted.py graph", ("torch",)),
    "planted_compiled": Program("planted.py compiled", ("torch", "triton")),
    "planted_compiled_graph": Program("planted.py compiled_graph", ("torch", "triton")),
    "planted_flax": Program("planted_flax.py", ("flax", "optax")),
    "resnet": Program("resnet.py", ("torchvision",)),
    "lightning": Program("with_lightning.py", ("lightning",)),
    "softmax": Program("softmax.py", ("torch", "triton")),
    "stencil": Program("stencil.py", ("cupy",)),
    "solver": Program("solver.cu", (), (0,)),
    "fourier": Program("fourier.cu"),
    "sort_once": Program("sort_once.cu"),
}
RANKED = ("planted_eager", "planted_graph", "planted_compiled", "planted_flax")
_STEADY = "origins JOIN steps USING (process, device, step) WHERE steps.kind = 'steady'"
_NS = "sum(origins.end_ns - origins.start_ns)"


def check_steps_and_origins(name, run, printed):
    """`printed` is the program's output: its result, and its steps' times by its own clock."""
    program, step, profile = PROGRAMS[name], run.report["step"], run.profile
    assert run.problems == {}
    if name == "sort_once":
        assert (step, profile.rows("FROM steps")) == (None, [])
        return
    own = list(printed["steps_ns"])
    for number in program.unclocked_steps:
        own.insert(number, None)
    steady = [number for (number,) in profile.rows("SELECT step FROM steps WHERE kind = 'steady'")]
    assert len(steady) >= 10
    if own:
        assert profile.row("SELECT count(*) FROM steps") == (len(own),)
        assert abs(step["mean_ns"] / mean(own[number] for number in steady) - 1) < 0.03

    if name.startswith(("llama", "resnet", "lightning", "planted")) and name != "planted_flax":
        # Choosing each token is work of neither pass.
        is_known = "line NOT NULL" + ("" if name == "llama_generate" else " AND phase <> 'other'")
        assert profile.row(f"SELECT {_NS} FILTER ({is_known}) / {_NS} FROM {_STEADY}")[0] >= 0.95
    if name == "planted_flax":  # XLA puts its calls of cuBLAS into child graphs
        products = "origins WHERE kind = 'matrix product' AND step NOT NULL"
        assert run.count(products) == run.count(f"{products} AND layer NOT NULL") > 0
    if name in RANKED:
        blocks = f"SELECT regexp_extract(layer, 'small|large|medium') AS block FROM {_STEADY} AND block <> ''"
        ranked = profile.rows(f"{blocks} GROUP BY block ORDER BY {_NS} DESC")
        assert ranked == [("large",), ("medium",), ("small",)]


def ns_by_class_and_phase(run):
    """Returns the GPU time in a steady step of each class of module, with the modules inside it."""
    ns = Counter()
    sql = f"SELECT layer, phase, {_NS} FROM {_STEADY} AND layer NOT NULL GROUP BY ALL"
    for layer, phase, own_ns in run.profile.rows(sql):
        for class_ in {each.rpartition("(")[2].rstrip(")") for each in layer.split(" > ")}:
            ns[class_, phase] += own_ns / run.report["step"]["steps"]
    return ns


def torch_profilers_ns(path, steps):
    """Returns the same from a trace of torch.profiler, without any of gputime's code."""
    events = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        events[event.get("cat")].append(event)

    def around(spans, event):
        return [
            each
            for each in spans
            if each["tid"] == event["tid"] and 0 <= event["ts"] - each["ts"] <= each["dur"]
        ]

    modules = [each for each in events["python_function"] if each["name"].startswith("nn.Module: ")]
    numbered = [each for each in events["cpu_op"] if "Sequence number" in each["args"]]
    nodes = [each for each in numbered if each["name"].startswith("autograd::engine")]
    forward = {
        each["args"]["Sequence number"]: each
        for each in numbered
        if not each["args"]["Fwd thread id"]
    }
    calls = {
        each["args"]["correlation"]: each for each in events["cuda_runtime"] + events["cuda_driver"]
    }
    ns = Counter()
    for work in events["kernel"] + events["gpu_memset"] + events["gpu_memcpy"]:
        cause, phase = calls[work["args"]["correlation"]], "forward"
        for node in around(nodes, cause):
            cause, phase = forward[node["args"]["Sequence number"]], "backward"
        for class_ in {
            each["name"].split()[1].rpartition("_")[0] for each in around(modules, cause)
        }:
            ns[class_, phase] += 1000 * work["dur"] / steps
    return ns
