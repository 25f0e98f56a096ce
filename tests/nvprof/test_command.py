import re
import socket
import subprocess
from pathlib import Path

import pytest

from gputime.nvprof import flags
from tests.nvprof.oracle import needs_nvprof, table, theirs
from tests.profiles import call, kernel
from tests.running import clean_environment, gputime

WORK = """
    import double_cuda as cuda
    print("from the program")
    cuda.call("cudaGetDevice")
    cuda.copy(1, 1, 3, 4096)
    for step in range(3):
        cuda.launch("_Z5scalePf", blocks=step + 1, threads=2)
        cuda.launch("shift")
    cuda.synchronize()
"""
KNOWN = flags.WORKING | flags.WITHOUT_EFFECT | {k: v for k, (v, _) in flags.REFUSED.items()}


@pytest.fixture
def nvprof(record, double):
    def run(options, source=WORK, status=0, **variables):
        environment = record.environment | variables
        environment |= {"DOUBLE_COUNTERS": "1", "GPUTIME_CUPTI": str(double)}
        command = record.script(source) if source else []
        result = gputime("nvprof", *options.split(), *command, env=environment, cwd=record.folder)
        assert result.returncode == status, result.stderr
        return result

    return run


def test_the_summary_goes_to_stderr_has_every_call_and_leaves_no_file(nvprof, tmp_path):
    result = nvprof("")

    lines = result.stderr.splitlines()
    pid = re.fullmatch(r"==(\d+)== NVPROF is profiling process \1, command: .*\.py", lines[0])[1]
    assert lines[1].startswith(f"=={pid}== Profiling application: ")
    assert lines[2] == f"=={pid}== Profiling result:"
    assert "3.0000us         3  1.0000us  1.0000us  1.0000us  scale(float*)" in result.stderr
    assert "cudaGetDevice" in result.stderr
    assert result.stdout == "from the program\n"
    assert list(tmp_path.iterdir()) == [tmp_path / "program.py"]


def test_file_names_take_their_substitutions(nvprof, tmp_path):
    result = nvprof("--print-gpu-trace --csv --log-file %h.%q{TAG}.%%.%p.csv", TAG="a")

    (log,) = tmp_path.glob(f"{socket.gethostname()}.a.%.*.csv")
    assert log.read_text().startswith(f"=={log.suffixes[-2][1:]}== ")
    assert [row["Grid X"] for row in table(log.read_text()) if "scale" in row["Name"]] == [*"123"]
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("options", "kept", "left_out"),
    [
        ("--profile-api-trace none", "shift", "cudaLaunchKernel"),
        ("--profile-api-trace driver", "shift", "cudaLaunchKernel"),
        ("--trace api", "cudaLaunchKernel", "shift"),
        ("--demangling off", "_Z5scalePf", "scale(float*)"),
        ("--concurrent-kernels off --device-buffer-size 16", "shift", "Warning"),
        ("--system-profiling on", "SM Clock (MHz)", "Warning"),
        ("--process-name x", "======== Warning: --process-name has no effect.\n", "Error"),
        ("--profile-from-start off", "No kernels were profiled.", "shift"),
    ],
)
def test_flags_choose_what_is_shown(nvprof, options, kept, left_out):
    text = nvprof(options).stderr

    assert (kept in text, left_out in text) == (True, False), text


def test_counters_apply_to_the_kernels_named_before_them(nvprof):
    options = "--kernels scale -m dram_read_bytes --kernels ::shift:2 -m achieved_occupancy"
    rows = table(nvprof(f"--csv {options}").stderr)

    assert [(r["Kernel"], r["Invocations"], r["Metric Name"], r["Max"]) for r in rows] == [
        ("scale(float*)", "3", "dram_read_bytes", "6"),
        ("shift", "1", "achieved_occupancy", "0.200000"),
    ]


def test_all_metrics_and_events_measure_every_launch(nvprof):
    text = nvprof("--kernels scale --metrics all --events warps_launched").stderr

    assert re.search(r"Event result:.* 3 +warps_launched .*Metric result:", text, re.S)
    assert len(re.findall(r"^ +3 +\w+ ", text, re.M)) > 100


def test_child_processes_are_reported_only_on_request(nvprof):
    source = """
        import subprocess, sys
        for name in "ab":
            subprocess.run([sys.executable, "-c", f"import double_cuda as c; c.launch('{name}'); c.synchronize()"])
    """

    assert "Add --profile-child-processes" in nvprof("", source).stderr
    text = nvprof("--profile-child-processes", source).stderr
    assert len(set(re.findall(r"==(\d+)== Profiling result:", text))) == 2


def test_failures_are_warnings_and_the_status_is_nvprofs(nvprof):
    source = """
        import double_cuda as cuda
        cuda.call("cudaLaunchKernel", result=9)
        raise SystemExit(3)
    """
    text = nvprof("", source, status=9).stderr

    assert re.search(r"==\d+== Warning: .*cudaErrorInvalidConfiguration", text)
    assert text.endswith("======== Error: Application returned non-zero code 3\n")


def test_a_killed_program_still_has_a_result_with_a_warning(nvprof):
    text = nvprof("", WORK + "    import os, time; time.sleep(0.6); os.kill(os.getpid(), 9)", 15)

    assert re.search(r"== Warning: .*shift.*received signal 9", text.stderr, re.S)


def test_a_timeout_ends_the_program_and_prints(nvprof):
    text = nvprof("-t 1", WORK + "    import time; time.sleep(100)").stderr

    assert "Execution timeout, stopping the application..." in text
    assert "shift" in text


def test_an_export_is_not_overwritten_unasked_and_prints_the_same(nvprof, tmp_path):
    assert "Profiling result" not in nvprof("-o out.nvvp").stderr
    assert nvprof("-o out.nvvp", status=5).stdout == ""

    printed = nvprof("-fo out.nvvp -s").stderr.splitlines()[3:-1]
    assert nvprof("-i out.nvvp", None).stderr.splitlines()[1:] == printed


@needs_nvprof
def test_the_real_nvprof_reads_a_recording(nvprof, tmp_path):
    printed = nvprof("-o out.nvvp --print-gpu-trace").stderr.splitlines()[3:-1]

    assert theirs(tmp_path / "out.nvvp", "--print-gpu-trace")[1:] == printed


def test_export_takes_one_process_of_several(make, load, tmp_path):
    path = make([kernel(1, 5, "first")], [call(0, 1, "cudaFree", 1), kernel(1, 5, "second")]).path
    command = ("export", path, "--to", "nvprof", "-o", tmp_path / "out.nvvp")

    assert "--process" in gputime(*command).stderr
    assert gputime(*command, "--process", 1).returncode == 0
    assert load(tmp_path / "out.nvvp").rows("SELECT name FROM kernels") == [("second",)]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("", 3, "no application specified"),
        ("./absent", 13, "application not found"),
        ("--nonsense true", 5, "invalid option : --nonsense"),
        ("-u hours true", 5, "invalid option : hours"),
        ("--log-file %q{UNSET} true", 5, "UNSET, which is not set"),
        ("--kernels ( -m ipc true", 5, "not a regular expression"),
        ("-m no_such_metric true", 5, "no_such_metric"),
        ("-s --print-gpu-trace true", 5, "either the print summary"),
        ("--cpu-profiling on true", 5, "py-spy"),
        ("--annotate-mpi openmpi true", 5, "NVTX"),
        ("--profile-all-processes", 5, "--profile-child-processes"),
        ("--import-profile=absent.nvvp", 20, "absent.nvvp"),
        ("-i a.nvvp --log-file ./a.nvvp", 5, "would replace the profile"),
        ("--log-file no/such/log true", 5, "Cannot write the log file"),
    ],
)
def test_bad_commands_say_why(nvprof, options, status, words):
    assert re.search(f"======== Error: .*{re.escape(words)}", nvprof(options, None, status).stderr)


def test_all_flags_parse_and_are_documented():
    page = (Path(__file__).parents[2] / "docs/nvprof.md").read_text()

    assert len(KNOWN) == 71
    for name in flags.WORKING | flags.WITHOUT_EFFECT:
        value = [] if KNOWN[name] is None else [(*KNOWN[name], "1")[0]]
        assert flags.parse([f"--{name}", *value, "app", "--csv"]).command == ["app", "--csv"]
        assert f"`--{name}`" in page or name.startswith("cpu-profiling-")


@needs_nvprof
def test_our_flags_are_the_real_ones():
    text = subprocess.run(["nvprof", "--help"], capture_output=True, text=True).stdout

    assert set(re.findall(r"^ {2,8}(?:-\w, +)?--([a-z-]+)", text, re.M)) <= set(KNOWN)


def test_the_shim_works_and_shadows_nothing_unasked(tmp_path):
    real, ours = tmp_path / "real", tmp_path / "my bin"
    real.mkdir()
    (real / "nvprof").write_text("#!/bin/sh\n")
    (real / "nvprof").chmod(0o755)

    def install(*arguments):
        return gputime("nvprof", "--install", *arguments, env=clean_environment(PATH=real))

    assert "could be shadowed" in install(ours).stderr
    assert "never replaced" in install(real, "-f").stderr
    assert "export PATH=" in install(ours, "-f").stdout
    assert "gputime" in subprocess.check_output([ours / "nvprof", "--version"], text=True)
