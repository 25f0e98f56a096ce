"""The verdict where CUPTI traces less than it seems to, or less than the program launched."""

import io
import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from tests.building import TESTS
from tests.profiles import MS, call, kernel
from tests.running import by_name

_KERNEL_FLAG, _GLOBAL_FUNCTION = 0x10, 0x12


def cubin(folder, device_function):
    """Returns an ELF file in which the kernel `parent` reaches that function, and `plain` does not."""
    source = f"""extern "C" void {device_function}();
                 void helper() {{ {device_function}(); }}
                 void parent() {{ helper(); }}
                 void plain() {{}}"""
    path = folder / "module.o"
    command = ["g++", "-xc++", "-c", "-fPIC", "-ffunction-sections", "-o", path, "-"]
    subprocess.run(command, input=source, text=True, check=True)
    content = bytearray(path.read_bytes())
    table = ELFFile(io.BytesIO(content)).get_section_by_name(".symtab")
    for place, symbol in enumerate(table.iter_symbols()):
        at = table["sh_offset"] + place * table["sh_entsize"]
        if symbol.name in ("_Z6parentv", "_Z5plainv"):
            content[at + 5] = _KERNEL_FLAG
        if symbol.name == device_function:  # nvcc gives undefined functions their type too
            content[at + 4] = _GLOBAL_FUNCTION
    path.write_bytes(content)
    return path


def launching(symbol, module):
    return f"""
        import pathlib, double_cuda as cuda
        cuda.load_module(pathlib.Path({str(module)!r}).read_bytes())
        cuda.launch({symbol!r})
    """


def test_a_kernel_that_launches_graphs_makes_the_capture_incomplete(record, tmp_path):
    run = record.python(launching("_Z6parentv", cubin(tmp_path, "cudaGraphLaunch")))

    assert list(run.problems) == ["graphs_from_the_gpu"]
    assert "as by parent, so their kernels are missing" in run.text


def test_a_kernel_that_launches_kernels_gets_a_note(record, tmp_path):
    run = record.python(launching("_Z6parentv", cubin(tmp_path, "__cudaCDP2LaunchDeviceV2")))

    assert not run.problems
    assert "as by parent" in run.notes["child_kernels"]["message"]


@pytest.mark.parametrize("function", ["cudaGraphLaunch", "cudaLaunchDeviceV2"])
def test_such_a_kernel_that_never_runs_is_not_mentioned(record, tmp_path, function):
    run = record.python(launching("_Z5plainv", cubin(tmp_path, function)))

    assert (run.problems, run.notes) == ({}, {})


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("flag", ["-rdc=false", "-rdc=true"])
def test_nvccs_own_modules_say_which_kernel_launches_graphs(record, tmp_path, flag):
    module, source = tmp_path / "module.cubin", TESTS / "gpu/programs/graph_kinds.cu"
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", flag, "-o", module, source], check=True)

    launcher = record.python(launching("_Z12launch_graphP14CUgraphExec_st", module))
    assert list(launcher.problems) == ["graphs_from_the_gpu"]
    assert record.python(launching("_Z7iteratey", module)).problems == {}


def test_a_module_that_is_cut_short_anywhere_does_no_harm(record, tmp_path):
    run = record.python(f"""
        import pathlib, double_cuda as cuda
        module = pathlib.Path({str(cubin(tmp_path, "cudaGraphLaunch"))!r}).read_bytes()
        for size in range(len(module)):
            cuda.load_module(module[:size])
            cuda.load_module(module[:size] + bytes([255]) + module[size + 1 :])
        cuda.launch()
    """)

    assert not run.problems


def replaying(body, then="pass"):
    return f"""
        import double_cuda as cuda
        with cuda.Graph() as graph:
            {body}
        {then}
        cuda.profiler_start()
        for _ in range(5):
            graph.replay()
        cuda.synchronize()
    """


@pytest.mark.parametrize("options", [(), ("--paused",)])
@pytest.mark.parametrize(
    ("body", "then", "kernels"),
    [
        ("graph.loop(10)", "pass", 50),
        ("graph.loop(0)", "pass", 0),
        ("graph.allocate()", "pass", 0),
        ("pass", "pass", 0),
        ("cuda.launch()", "graph.disable_nodes()", 0),
        ("cuda.launch(); graph.loop(2)", "pass", 15),
    ],
)
def test_a_graph_that_runs_no_kernel_of_its_own_is_complete(record, body, then, kernels, options):
    run = record.python(replaying(body, then), *options)

    assert (run.count("kernels"), run.problems) == (kernels, {})
    assert run.report["capture"]["launches"] == 5
    assert "earlier_graphs" not in run.notes


@pytest.mark.parametrize("options", [(), ("--paused",)])
def test_a_graph_whose_kernels_are_lost_is_still_noticed(record, options):
    program = replaying("graph.allocate(); cuda.launch()", "cuda.misbehave('lose kernels', 2)")
    run = record.python(program, *options)

    assert run.problems["missing_kernels"]["message"] == "2 of 5 launches have no kernel record."


def test_another_tools_file_with_a_conditional_node_is_complete(make):
    launches = [call(step, step + 1, "cudaGraphLaunch", step) for step in (1, 2)]

    assert not make([*launches, kernel(3, 4, graph=3)]).problems
    assert list(make([*launches, kernel(3, 4, correlation=1)]).problems) == ["missing_kernels"]


@pytest.mark.parametrize("is_earlier", [True, False])
def test_a_graph_from_before_a_recording_in_the_process_gets_a_note(record, double, is_earlier):
    program = record.script(f"""
        import gputime, double_cuda as cuda
        earlier = cuda.graph_of(2)
        with gputime.record("own.gputime"):
            print(cuda.traces_peer_copies())
            (earlier if {is_earlier} else cuda.graph_of(2)).replay()
            cuda.synchronize()
    """)
    environment = record.environment | {"GPUTIME_CUPTI": str(double)}
    output = subprocess.check_output(program, env=environment, cwd=record.folder, text=True)
    run = record.open(record.folder / "own.gputime")

    assert ("earlier_graphs" in run.notes, run.problems) == (is_earlier, {})
    assert output == "False\n", "tracing peer copies beside existing graphs has crashed JAX"


def test_a_cupti_that_shuts_itself_down_leaves_the_capture_incomplete_from_then(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.launch_many(3)
        cuda.synchronize()
        cuda.misbehave("shut down", 0)
        cuda.launch_many(4)
    """)

    assert (run.count("kernels"), list(run.problems)) == (3, ["cupti_shut_down"])
    assert "Its buffer is corrupt" in run.problems["cupti_shut_down"]["message"]
    at_ns = int(run.profile.only_process.state.notes["cupti_shut_down_at_ns"])
    assert run.value("SELECT max(end_ns) FROM calls") <= at_ns


def test_a_copy_with_no_record_makes_the_capture_incomplete(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.misbehave("lose copies", 2)
        for _ in range(3):
            cuda.copy(cuda.HTOD, cuda.PINNED, cuda.DEVICE, 64)
    """)

    assert run.problems["missing_copies"]["message"].startswith("2 copies left no record")


def test_a_copy_that_is_only_captured_needs_no_record(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.launch()
        with cuda.Graph():
            cuda.call("cudaMemcpyAsync")
    """)

    assert not run.problems


@pytest.mark.parametrize(("blocks", "advised"), [(16, None), (4, 16)])
def test_a_green_context_is_judged_by_its_own_multiprocessors(record, blocks, advised):
    run = record.python(f"""
        import double_cuda as cuda
        cuda.enter_green_context(16)
        for _ in range(10):
            cuda.launch(ns=10_000_000, blocks={blocks})
        cuda.synchronize()
    """)

    found = run.findings.get("small_grid")
    assert (found and found["evidence"]["multiprocessors"]) == advised


def test_kernels_that_start_early_get_their_share_of_the_elapsed_time(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.launch("first", ns=300_000_000)
        cuda.start_kernels_early(250_000_000)
        cuda.launch("second", ns=100_000_000)
        cuda.synchronize()
    """)

    rows = by_name(run.report["gpu"])
    assert (rows["second"]["total_ns"], rows["second"]["elapsed_ns"]) == (350 * MS, 100 * MS)
    assert (rows["first"]["share"], rows["second"]["share"]) == (0.75, 0.25)
    assert "650 ms of GPU work took 400 ms" in run.notes["overlap_on_streams"]["message"]


def test_kernels_that_overlap_on_different_streams_get_no_note(make):
    made = make([kernel(0, 10, stream=1), kernel(5, 15, stream=2)])

    assert "overlap_on_streams" not in made.notes
    assert made.report["gpu"][0]["elapsed_ns"] == 20


@pytest.mark.parametrize("function", ["cudaEventQuery", "cudaStreamQuery"])
def test_a_loop_of_polls_is_one_wait(record, function):
    run = record.python(f"""
        import double_cuda as cuda
        cuda.launch(ns=300_000_000)
        cuda.poll({function!r})
        cuda.poll({function!r})
    """)

    assert run.rows("SELECT name FROM calls WHERE kind = 'wait'") == [(f"{function} (polling)",)]
    assert run.report["accounting"][0]["host_waiting_ns"] > 0


def test_callbacks_and_the_calls_that_order_streams_are_timed(record):
    names = ["cudaStreamAddCallback", "cuStreamWaitValue32", "cuCtxWaitEvent"]
    program = f"import double_cuda as cuda; [cuda.call(name) for name in {names}]"
    run = record.run([sys.executable, "-c", program])

    assert run.rows("SELECT name, kind FROM calls ORDER BY start_ns") == list(
        zip(names, ["other", "order", "order"], strict=True)
    )
