"""The causes of idle gaps, through the real collector and sampler, with the double for a GPU."""

import shutil
import textwrap

import pytest

from tests.building import DOUBLE, build, cxx_flags
from tests.pythons import PYTORCH_PYTHONS
from tests.running import line_of

LOOP = """
import gc, os, queue, socket, tempfile, threading, time, double_cuda as cuda

def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass  # spin
{set_up}
for step in range(12):
    cuda.launch(ns=2_000_000)
    cuda.synchronize()
    {stall}  # stall
"""
CASES = {
    "python": ("", "spin(0.05)", "# spin", "in spin at"),
    "garbage_collection": (
        "heap = [[each] for each in range(500_000)]",
        "gc.collect()",
        "# stall",
        "gc.freeze()",
    ),
    "waiting": (
        "",
        "threading.Event().wait(0.05)",
        "# stall",
        "in Event.wait (threading), called from",
    ),
    "file_io": (
        # It writes for a fixed time, because copying is recognised only from a stall's third sample on.
        """
file, block = tempfile.TemporaryFile(), bytes(1 << 20)
def save(end):
    while time.perf_counter() < end: os.pwrite(file.fileno(), block, 0)  # write""",
        "save(time.perf_counter() + 0.15)",
        "# write",
        "wrote or read files",
    ),
    "gil": (
        "threading.Thread(target=spin, args=[60], daemon=True).start()",
        "for _ in range(8): time.sleep(0.0002)",
        "# spin",
        "another thread held the GIL in spin",
    ),
}


def loop(record, set_up, stall, *options):
    command = record.script(LOOP.format(set_up=set_up, stall=stall))
    return command[1], record.run(command, *options)


@pytest.fixture
def library(record):
    """Installs a stand-in for a library's file, whose name and functions are all that gputime goes by."""

    def install(name, source):
        path = record.folder / "site-packages" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))

    record.environment["PYTHONPATH"] = (
        f"{record.folder / 'site-packages'}:{DOUBLE / 'site-packages'}"
    )
    return install


@pytest.mark.parametrize("cause", CASES)
def test_the_top_finding_has_the_cause_and_its_line(record, cause):
    set_up, stall, marker, words = CASES[cause]
    program, run = loop(record, set_up, stall)

    top = run.report["findings"][0]
    assert (top["id"], top["cause"], top["evidence"]["cause"]) == ("idle_gaps", cause, cause)
    assert top["place"] == f"program.py:{line_of(program, marker)}"
    assert words in f"{top['message']} {top['fix']}"


def test_two_causes_in_the_same_gaps_share_them(record):
    _, run = loop(record, "", "time.sleep(0.09); spin(0.03)")

    findings, step = run.report["findings"], run.report["step"]
    assert [each["cause"] for each in findings] == ["waiting", "python"]
    assert [each["evidence"]["gaps"] for each in findings] == [step["steps"]] * 2
    assert sum(each["at_stake_ns"] for each in findings) <= step["steps"] * step["mean_ns"]


def test_with_no_samples_a_gap_has_no_cause(record):
    _, run = loop(record, "", "time.sleep(0.02)", "--stacks", "none")

    assert run.findings["idle_gaps"]["cause"] is None


def test_a_checkpoint_and_its_copies_make_one_finding(record, library):
    library(
        "torch/serialization.py",
        """
        import time, double_cuda as cuda
        def save():
            for _ in range(30):
                cuda.copy(cuda.DTOH, cuda.DEVICE, cuda.PAGEABLE, 1 << 24, ns=1_000_000)
                cuda.synchronize()
                time.sleep(0.004)
    """,
    )
    _, run = loop(record, "from torch.serialization import save", "step % 4 == 2 and save()")

    (finding,) = run.report["findings"]
    assert (finding["cause"], finding["evidence"]["function"]) == ("file_io", "torch.save")
    assert "Its copies add" in finding["message"]


@pytest.mark.parametrize(("steps", "counts"), [((0, 4, 7, 9), (4, 3)), ((0,), None)])
def test_recompiling_is_counted_and_a_first_compilation_is_only_warm_up(
    record, library, steps, counts
):
    library(
        "torch/_dynamo/convert_frame.py",
        """
        import time
        from torch._inductor.runtime.benchmarking import benchmark
        def convert():
            time.sleep(0.15)
            benchmark()
            time.sleep(0.15)
    """,
    )
    library(
        "torch/_inductor/runtime/benchmarking.py",
        "import double_cuda\ndef benchmark(): double_cuda.launch()",
    )
    set_up = "from torch._dynamo.convert_frame import convert"
    program, run = loop(record, set_up, f"step in {steps} and convert()")

    # On a busy machine, the program can lose its core for long enough to make a gap of its own.
    real = [
        id for id, each in run.findings.items() if id != "idle_gaps" or each["at_stake_ns"] > 10**8
    ]
    assert real == ["compilation"] * bool(counts)
    assert run.report["host"]["warm_up"][0]["name"] == "torch.compile"
    if counts:
        finding = run.findings["compilation"]
        assert (
            finding["evidence"]["times_compiled"],
            finding["evidence"]["after_warm_up"],
        ) == counts
        assert finding["place"] == f"program.py:{line_of(program, '# stall')}"


def test_the_start_up_names_its_largest_parts(record, library):
    library("heavy/__init__.py", "import time, dataclasses, lighter; time.sleep(0.5)")
    library("lighter.py", "import time; time.sleep(0.3)")
    program, run = loop(record, "import heavy\ntime.sleep(0.4)  # pause", "pass")

    first, second, *_ = run.report["host"]["start_up"]
    assert (first["chore"], first["name"], first["ns"] > 0.7e9) == ("importing", "heavy", True)
    assert second["place"]["line"] == line_of(program, "# pause")
    assert "Start-up: importing heavy" in run.text


def test_a_launch_bound_step_names_the_functions_between_launches(record):
    run = record.python("""
        import time, double_cuda as cuda
        def prepare():
            end = time.perf_counter() + 0.0002
            while time.perf_counter() < end: pass
        for _ in range(5000):
            prepare()
            cuda.launch()
    """)

    assert run.findings["launch_bound"]["evidence"]["functions"].startswith("prepare ")


@pytest.mark.parametrize("python", PYTORCH_PYTHONS[-1:])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader_is_told_how_many_workers_it_needs(record, python, workers):
    _, program = record.script(f"""
        import time, torch, double_cuda as cuda
        class Slow:
            def __len__(self): return 16
            def __getitem__(self, index):
                time.sleep(0.2)  # reads
                return index
        for _ in torch.utils.data.DataLoader(Slow(), num_workers={workers}):  # loop
            cuda.launch(ns=50_000_000)
            time.sleep(0.05)
    """)
    top = record.run([python, program]).report["findings"][0]

    assert (top["cause"], top["place"]) == (
        "data_loading",
        f"program.py:{line_of(program, '# loop')}",
    )
    assert f"Slow.__getitem__ at program.py:{line_of(program, '# reads')}" in top["message"]
    assert top["evidence"]["workers"] == workers
    assert top["evidence"]["workers_needed"] in (4, 5)


@pytest.mark.skipif(not shutil.which("addr2line"), reason="no addr2line")
def test_native_code_in_a_gap_is_named(record, double, tmp_path):
    source = tmp_path / "slow.cpp"
    source.write_text("""
        #include "driver.hpp"
        __attribute__((noinline)) void prepare() {
          for (volatile int each = 0; each < 30'000'000;) each = each + 1;  // slow
        }
        int main() {
          double_init();
          for (int step = 0; step < 12; ++step) prepare(), double_launch_many("k", 5000, 1);
        }
    """)
    program = build(
        "slow", [source], *cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1", folder=tmp_path
    )
    run = record.run([program], "--stacks", "native")
    if "no_native_samples" in run.notes:
        pytest.skip(run.notes["no_native_samples"]["message"])

    top = run.report["findings"][0]
    assert (top["cause"], top["place"]) == ("native", f"slow.cpp:{line_of(source, '// slow')}")
    assert "in prepare at" in top["message"]


def test_a_thread_that_waits_for_autograds_own_is_not_told_to_prepare_its_input(record):
    autograd = record.folder / "site-packages/torch/autograd"
    autograd.mkdir(parents=True)
    (autograd / "graph.py").write_text("import time\ndef _engine_run_backward(): time.sleep(0.05)")
    set_up = f"import sys; sys.path.append({str(autograd)!r}); import graph"
    run = record.python(LOOP.format(set_up=set_up, stall="graph._engine_run_backward()"))

    assert run.findings["idle_gaps"]["cause"] == "python"
