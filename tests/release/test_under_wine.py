import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.building import TESTS
from tests.release.conftest import built, tool
from tests.release.wine import COMPILER, CUPTI, Windows, cross_build
from tests.running import by_name, flat, gputime

pytestmark = pytest.mark.xdist_group("wine")  # one machine serves them all


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    wheel = built("*-win_amd64.whl")
    tool("wine"), tool(COMPILER)
    python = os.environ.get("TEST_WINDOWS_PYTHON", "")
    if not Path(python).is_file():
        pytest.skip("set TEST_WINDOWS_PYTHON to the python.exe of a Python 3.11")
    machine = Windows(Path(python), tmp_path_factory.mktemp("wine"))
    # Started apart, or Wine's services would hold the first command's pipes open.
    quiet = {
        "env": machine.environment(),
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    subprocess.run(["wineserver", "--persistent=600"], **quiet)
    subprocess.run(["wine", "wineboot", "--init"], **quiet)
    try:
        machine.install(wheel)
        yield machine
    finally:
        subprocess.run(["wineserver", "--kill"], **quiet)  # this prefix's own


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "with space é世 [1]").mkdir()
    return path


@pytest.fixture
def app(windows, folder):
    shutil.copy(
        cross_build("app.exe", [TESTS / "programs/windows_app.cpp"], windows.driver.resolve()),
        folder,
    )
    return r".\app"


@pytest.fixture
def python(windows, folder):
    def script(source):
        (folder / "program.py").write_text(textwrap.dedent(source))
        return ["Z:" + str(windows.python), "program.py"]

    return script


@pytest.mark.parametrize(("ending", "status"), [("return", 0), ("return", 7), ("ExitProcess", 3)])
def test_counts_and_exit_code(windows, folder, app, load, ending, status):
    result = windows.gputime("-o", "run.gputime", app, ending, status, cwd=folder)

    assert (result.returncode, result.stdout) == (status, "its own output\n"), result.stderr
    assert "Capture complete" in result.stderr
    assert "525 kernels and 1 copy" in flat(result.stderr)
    run = load(folder / "run.gputime")
    assert dict(run.rows("SELECT name, count(*) FROM kernels GROUP BY name")) == {
        "other(float*)": 500,
        "last": 25,
    }
    assert run.count("calls WHERE name = 'cudaLaunchKernel'") == 525
    assert run.rows("SELECT name FROM ranges") == [("wide é\U0001f600",)]
    assert run.profile.processes[0].state.notes["cupti_path"].endswith(rf"CUPTI\lib64\{CUPTI}")
    assert not list(run.path.glob("*/*.log"))
    assert run.profile.invocations[0].pid_space == "win32"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [("TerminateProcess", 9, "exited with status 9"), ("crash", 0xC0000005, "an access violation")],
)
def test_a_sudden_end_keeps_the_finished_work(windows, folder, app, load, ending, status, words):
    # Wine's own exit status has only eight bits.
    caller = "import subprocess, sys; print(subprocess.call([sys.executable, *sys.argv[1:]]))"
    command = ["-m", "gputime", "-o", "run.gputime", app, ending, status]
    result = windows.run(windows.python, "-c", caller, *command, cwd=folder)

    assert result.stdout.split()[-1] == str(status)
    assert words in flat(result.stderr)
    run = load(folder / "run.gputime")
    assert (run.count("kernels"), list(run.problems)) == (500, ["ended_early"])


def test_python_lines_ranges_and_children(windows, folder, python, load):
    command = python("""
        import contextlib, subprocess, sys, nvtx, double_cuda as cuda
        with nvtx.annotate("step"):
            cuda.launch("child" if sys.argv[1:] else "parent")
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"])
    """)
    result = windows.gputime("-o", "run.gputime", *command, cwd=folder)

    assert "program.py:4" in result.stderr
    run = load(folder / "run.gputime")
    assert run.report["capture"]["complete"]
    assert (run.count("processes"), run.count("kernels"), run.count("ranges")) == (2, 2, 2)
    assert [(each["line"], each["launches"]) for each in run.report["source_lines"]] == [(4, 2)]


def test_the_interpreter_behind_a_venvs_stand_in_is_the_program(windows, folder, python):
    windows.run(windows.python, "-m", "venv", "--without-pip", "venv", cwd=folder)
    script = python("import double_cuda as cuda; cuda.launch('in_venv')")[1]
    result = windows.gputime("nvprof", r"venv\Scripts\python", script, cwd=folder)

    assert "in_venv" in result.stderr


def test_start_stop_and_a_report_while_it_runs(windows, folder, python, load):
    command = python("""
        import os, subprocess, sys, double_cuda as cuda
        plain = {name: value for name, value in os.environ.items() if "INJECTION" not in name}
        def gputime(command):
            subprocess.run([sys.executable, "-m", "gputime", command, "run.gputime"], env=plain, check=True)
        for name, then in [("before", "start"), ("inside", "stop"), ("after", "report")]:
            cuda.launch(name)
            gputime(then)
    """)
    result = windows.gputime("--paused", "-o", "run.gputime", *command, cwd=folder)

    assert result.returncode == 0, result.stderr
    assert "Still running" in result.stdout
    assert load(folder / "run.gputime").rows("SELECT name FROM kernels") == [("inside",)]


def test_a_log_that_another_program_holds_is_waited_for(windows, folder, python, load):
    command = python("""
        import _winapi as api, contextlib, glob, time, double_cuda as cuda
        cuda.launch_many(10)
        (log,) = glob.glob("run.gputime/*/*.log")
        readers_only, held = 1, None  # as a virus scanner opens it
        while not held:
            with contextlib.suppress(PermissionError):  # the collector is writing this moment
                held = api.CreateFile(log, api.GENERIC_READ, readers_only, 0, api.OPEN_EXISTING, 0, 0)
        cuda.launch_many(10)
        time.sleep(0.2)
        api.CloseHandle(held)
    """)
    result = windows.gputime("-o", "run.gputime", *command, cwd=folder)

    assert result.returncode == 0, result.stderr
    run = load(folder / "run.gputime")
    assert (run.count("kernels"), run.problems) == (20, {})


def test_a_file_is_replaced_once_its_reader_lets_go(windows, folder, python):
    command = python("""
        import threading, pathlib
        from gputime.profile.renaming import replace_file
        (path := pathlib.Path("control")).write_text("old")
        threading.Timer(0.2, path.open().close).start()
        replace_file(path, b"new")
    """)
    result = windows.run(*command, cwd=folder)

    assert (folder / "control").read_text() == "new", result.stderr


def test_force_counters_and_what_needs_linux(windows, folder, app, load):
    def record(*options):
        return windows.gputime(
            "-o", "run.gputime", *options, app, "return", 0, cwd=folder, DOUBLE_COUNTERS="1"
        )

    assert record().returncode == 0
    assert "--force" in record().stderr
    assert "needs Linux" in record("--stacks", "native").stderr
    assert record("--force", "--metrics", "ipc", "--metrics-kernel", "other(").returncode == 0
    (kernel,) = load(folder / "run.gputime").report["counters"]["kernels"]
    assert (kernel["name"], kernel["measured"]) == ("other(float*)", 500)


def test_programs_that_cannot_run(windows, folder):
    (folder / "text.exe").write_text("not a program")
    (folder / "script.py").write_text("")

    assert windows.gputime("absent", cwd=folder).returncode == 127
    assert windows.gputime(r".\text.exe", cwd=folder).returncode == 126
    assert r"gputime python .\script.py" in windows.gputime(r".\script.py", cwd=folder).stderr
    assert not list(folder.glob("*.gputime"))


def test_the_library_records_inside_its_process(windows, folder, python):
    command = python("""
        import gputime, double_cuda as cuda
        for count in (3, 4):
            with gputime.record() as profile:
                cuda.launch_many(count)
            print(len(profile.kernels))
    """)
    result = windows.run(*command, cwd=folder)

    assert result.stdout.split() == ["3", "4"], result.stderr


def test_the_doctor_names_the_cupti_dll_that_a_program_lacks(windows, folder):
    cupti = windows.toolkit / "extras/CUPTI/lib64" / CUPTI
    shutil.copy(cross_build("tool.exe", [TESTS / "programs/own_tool.cpp"], cupti), folder)
    place = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v13.0\extras\CUPTI\lib64"

    assert "`gputime doctor tool.exe` names it" in flat(
        windows.gputime("tool.exe", cwd=folder).stderr
    )
    result = windows.gputime("doctor", "--format", "json", "tool.exe", cwd=folder)
    checks = {each["id"]: each for each in json.loads(result.stdout)["checks"]}
    assert (result.returncode, checks["self_test"]["status"]) == (1, "ok")
    assert checks["library_not_found"]["needed"] == CUPTI
    assert f"$env:PATH = '{place};'" in checks["library_not_found"]["fix"]

    assert windows.run("tool.exe", cwd=folder, WINEPATH=place).stdout.strip() == "130001"
    assert windows.gputime("doctor", "tool.exe", cwd=folder, WINEPATH=place).returncode == 0
    variables = windows.gputime("doctor", "--env", cwd=folder)
    assert (variables.returncode, variables.stdout.startswith(f"$env:PATH = '{place};")) == (
        0,
        True,
    )


def test_nvidias_own_wheel_is_found_and_compared_with_its_headers(windows):
    result = windows.gputime("doctor", "--format", "json", "--cupti", r"C:\real")

    (copy,) = json.loads(result.stdout)["cupti"]
    assert copy["path"].startswith(r"C:\real\nvidia\cu13\bin\x86_64\cupti64_")
    assert copy["version"].startswith("13")
    assert "no_headers" not in result.stdout


def test_profiles_read_as_they_do_on_linux(windows, folder):
    for profile in sorted((TESTS / "profile/stored").glob("*.zip")):
        shutil.copy(profile, folder)
        command = ("report", profile.name, "--format", "json")
        theirs = windows.gputime(*command, cwd=folder)
        assert json.loads(theirs.stdout) == json.loads(gputime(*command, cwd=folder).stdout)
    query = windows.gputime(
        "query", profile.name, "SELECT '世' AS a", "--format", "csv", cwd=folder
    )
    assert query.stdout == "a\n世\n"


@pytest.mark.parametrize(
    ("format_", "name"),
    [
        ("gputime", "copy.gputime"),
        ("gputime", "copy.zip"),
        ("chrome", "copy.json.gz"),
        ("nvprof", "copy.nvvp"),
    ],
)
def test_exports_are_written_and_imported(windows, folder, format_, name):
    demo = r"C:\site-packages\gputime\demo\recording.zip"
    exported = windows.gputime("export", demo, "--to", format_, "-o", name, cwd=folder)
    assert exported.returncode == 0, exported.stderr

    result = windows.gputime("report", name, "--format", "json", cwd=folder)
    assert by_name(json.loads(result.stdout)["gpu"])["smooth"]["calls"] == 600


def test_the_viewer_perfetto_and_nvprof(windows, folder, app):
    demo = r"C:\site-packages\gputime\demo\recording.zip"
    windows.gputime("view", demo, "-o", "page.html", cwd=folder)
    windows.gputime("export", demo, "--to", "perfetto", "-o", "trace", cwd=folder)

    assert "</html>" in (folder / "page.html").read_text()
    assert b"smooth" in (folder / "trace").read_bytes()
    result = windows.gputime("nvprof", app, "return", 0, cwd=folder)
    assert " 500 " in next(line for line in result.stderr.splitlines() if "other(float*)" in line)
