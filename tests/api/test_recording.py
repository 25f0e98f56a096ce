import json
import subprocess
import textwrap

import pytest

from tests.running import by_name

HEAD = "import gputime, json, double_cuda as cuda\n"
COUNTS = """
    cuda.launch("before")
    found = []
    for round in range(1, ROUNDS + 1):
        with gputime.record() as profile:
            for _ in range(round):
                cuda.launch("inside", ns=2_000_000)
        cuda.launch("between")
        report = profile.report
        found.append([[(row.name, row.calls) for row in report.gpu], report.source_lines[0].line,
                      [each.id for each in report.capture.problems]])
    print(json.dumps(found))
"""


@pytest.fixture
def python(record, double):
    def run(source, **variables):
        command = record.script(HEAD + textwrap.dedent(source))
        environment = record.environment | {"GPUTIME_CUPTI": str(double)} | variables
        result = subprocess.run(
            command, env=environment, cwd=record.folder, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def expected(rounds):
    return [[[["inside", count]], 8, []] for count in range(1, rounds + 1)]


def test_twenty_recordings_in_a_row_have_their_own_work_and_lines(python, tmp_path):
    assert json.loads(python(COUNTS.replace("ROUNDS", "20"), TMPDIR=str(tmp_path))) == expected(20)
    assert list(tmp_path.iterdir()) == [tmp_path / "program.py"]


@pytest.mark.parametrize(
    ("options", "outer"), [((), {"before", "inside", "between"}), (("--paused",), {"inside"})]
)
def test_it_works_under_a_launcher_which_keeps_its_own_recording(record, options, outer):
    run = record.python(HEAD + textwrap.dedent(COUNTS.replace("ROUNDS", "3")), *options)

    assert json.loads(run.result.stdout) == expected(3)
    assert (set(by_name(run.report["gpu"])), run.problems) == (outer, {})


def test_a_recording_is_kept_after_an_exception_with_its_ranges(python, load, tmp_path):
    python("""
        import nvtx
        for name in "ab":
            try:
                with gputime.record(f"{name}.gputime"), nvtx.annotate(name):
                    cuda.launch()
                    raise KeyError
            except KeyError:
                nvtx.mark("outside")
    """)

    kept = load(tmp_path / "b.gputime")
    assert [(each["name"], each["gpu_ns"]) for each in kept.report["ranges"]] == [("b", 1000)]
    assert "late_start" in kept.notes and kept.problems == {}
    assert kept.count("threads WHERE system_name NOT NULL") == 1


def test_it_refuses_clearly_and_leaves_cupti_to_others(python, double, tmp_path):
    text = python(f"""
        import ctypes
        def refusal(*arguments):
            try:
                with gputime.record(*arguments):
                    return "recorded"
            except gputime.GputimeError as error:
                return error.cause
        with gputime.record() as profile:
            print(refusal(), repr(profile))
        print(refusal("program.py"))
        cupti, handle = ctypes.CDLL("{double}/libcupti.so.13"), ctypes.c_void_p()
        print(cupti.cuptiSubscribe(ctypes.byref(handle), cupti.cuptiFinalize, None), refusal("no.gputime"))
        cupti.cuptiUnsubscribe(handle)
        print(refusal())
    """).splitlines()

    assert "being recorded already" in text[0] and "has not ended" in text[0]
    assert "never overwritten" in text[1]
    assert text[2].startswith("0 Another tool holds CUPTI") and "my own tracer" in text[2]
    assert text[3] == "recorded"
    assert not (tmp_path / "no.gputime").exists()


@pytest.mark.parametrize("cold", [False, True])
def test_bench_counts_only_the_callable_and_overlap_once(python, cold):
    text = python(f"""
        def step():
            cuda.launch("long", ns=30_000_000)
            cuda.launch("short", ns=100, stream=9)
            cuda.launch("short", ns=100, stream=9)
        result = gputime.bench(step, runs=7, cold_cache={cold})
        print(result.median_ns, len(result.runs_ns), [(k.name, k.calls_per_run, k.median_ns) for k in result.kernels])
        print(result)
        try:
            gputime.bench(lambda: None)
        except gputime.GputimeError as error:
            print(error)
    """)

    assert text.startswith(
        "30000000.0 7 [('long', 1.0, 30000000.0), ('short', 2.0, 100.0)]\n30.0 ms (IQR"
    )
    assert "launched no GPU work" in text


def test_bench_names_the_option_that_hides_its_launches(record):
    run = record.python(HEAD + "gputime.bench(cuda.launch, runs=3)", "--calls", "none", status=1)

    assert "Drop --calls none." in run.text


def test_a_forked_child_harms_nothing_and_is_told_what_it_cannot_do(python):
    text = python("""
        import os, sys
        with gputime.record() as profile:
            cuda.launch()
            if not os.fork():
                sys.exit()
            os.wait()
            cuda.launch()
        table = profile.kernels
        if not os.fork():
            try:
                len(table)
            except gputime.GputimeError as error:
                print(error.cause, flush=True)
            sys.exit()
        os.wait()
        print(len(table))
    """)

    assert text == "A profile cannot be used after a fork.\n2\n"


def test_the_cell_magic(python):
    text = python(
        """
        from IPython import InteractiveShell
        shell = InteractiveShell()
        shell.run_cell("%load_ext gputime\\nimport double_cuda as cuda")
        shell.run_cell("%%gputime kept\\nx = 3\\ncuda.launch('in_a_cell');")
        print(shell.user_ns["x"], len(shell.user_ns["kept"].kernels))
    """,
        IPYTHONDIR="ipython",
    )

    assert "Capture complete." in text and "in_a_cell" in text and text.endswith("3 1\n")
