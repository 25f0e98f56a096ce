import json
import os
import subprocess
import sys

import pytest

from gputime.doctor.headers import header_checks
from gputime.doctor.machine import counter_checks, surroundings_checks
from gputime.doctor.program import program_checks
from gputime.doctor.shells import assignment
from gputime.system.choice import choose_cupti
from tests.building import BUILD, build
from tests.running import flat, gputime


def by_id(checks):
    return {check.id: check for check in checks}


def doctor(record, *arguments, **variables):
    return gputime("doctor", *record.options, *arguments, env=record.environment | variables)


def write(root, **files):
    for path, text in files.values():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def test_the_self_test_passes_and_forbidden_counters_and_legacy_apis_do_not_stop_tracing(record):
    result = doctor(record, "--format", "json")
    diagnosis = json.loads(result.stdout)
    checks = {check["id"]: check for check in diagnosis["checks"]}

    assert (result.returncode, checks["self_test"]["status"]) == (0, "ok")
    assert diagnosis["apis"]["activity"] == diagnosis["apis"]["callbacks"] == "works"
    assert diagnosis["apis"]["legacy_events"] == "CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED"
    assert "NVreg_RestrictProfilingToAdminUsers=0" in checks["counters_forbidden"]["fix"]


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({"DOUBLE_INIT_RESULT": "100"}, "Found: cuInit failed with CUDA_ERROR_NO_DEVICE"),
        ({"DOUBLE_CUPTI_REFUSES": "1"}, "Found: kernels 0, copies 0, ranges 1"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "hides every GPU"),
        ({"CUDA_INJECTION64_PATH": "/tool.so"}, "unset CUDA_INJECTION64_PATH"),
    ],
)
def test_a_failure_has_what_was_found_what_is_needed_and_the_fix(record, variables, found):
    result = doctor(record, **variables)

    assert result.returncode == 1
    assert all(text in flat(result.stdout) for text in (found, "Needed:", "Fix:"))


def test_with_no_driver_it_is_short_and_says_what_still_works():
    result = gputime("doctor")
    if "No NVIDIA driver" not in result.stdout:
        pytest.skip("this machine has a driver")

    assert result.returncode == 1
    assert len(result.stdout.splitlines()) <= 20
    assert "What still works" in result.stdout


def test_run_gives_the_doctors_diagnosis(record):
    stub = {"DOUBLE_DRIVER_RESULT": "34"}
    message = record.python("import double_cuda as cuda; cuda.init()", env=stub).problems[
        "stub_driver"
    ]["message"]

    assert (
        json.loads(doctor(record, "--format", "json", **stub).stdout)["checks"][0]["message"]
        == message
    )


def test_a_variable_that_would_take_cupti_is_left_out_with_a_note(record):
    source = "import os, double_cuda as cuda; cuda.launch(); print(os.environ.get('PGI_ACC_TIME'))"
    run = record.python(source, env={"PGI_ACC_TIME": "1"})

    assert run.result.stdout == "None\n"
    assert "PGI_ACC_TIME=1 makes the OpenACC runtime take CUPTI" in run.text


def test_a_copy_that_the_program_had_loaded_is_used_and_named(record, double, tmp_path):
    own = tmp_path / "libcupti.so.12"
    own.write_bytes((double / "libcupti.so.13").read_bytes())
    source = f"import ctypes, double_cuda as cuda; ctypes.CDLL({str(own)!r}); cuda.launch()"
    run = record.python(source, env={"DOUBLE_CUPTI_VERSION": "24"})

    assert f"its own CUPTI 12.6, {own}" in run.notes["programs_cupti"]["message"]
    assert run.count("kernels") == 1


def test_containers_wsl_stubs_dcgm_and_the_counter_permission_are_seen(root, machine):
    write(
        root,
        docker=(".dockerenv", ""),
        wsl=("proc/version", "Linux 5.15-microsoft-standard-WSL2"),
        driver=("proc/driver/nvidia/params", "RmProfilingAdminOnly: 1\n"),
        rights=("proc/self/status", "CapEff:\t0000000000000000\n"),
        dcgm=("proc/12/comm", "nv-hostengine\n"),
        stub=("cuda/stubs/libcuda.so", ""),
    )
    here = machine(LD_LIBRARY_PATH=f"{root}/driver:{root}/cuda/stubs")
    checks = by_id(
        [*surroundings_checks(here, choose_cupti(here, None, None)), *counter_checks(here)]
    )

    assert set(checks) == {"container", "wsl", "stub_on_path", "counters_forbidden", "dcgm"}
    assert "Control Panel" in checks["counters_forbidden"].fix


def test_functions_that_are_declared_and_not_exported_are_listed(root, install):
    library = install("cuda/lib64/libcupti.so.12", 23)
    declarations = "CUptiResult CUPTIAPI cuptiGetVersion(int*);\n/* CUptiResult CUPTIAPI cuptiInAComment(); */\n"
    write(
        root,
        header=(
            "cuda/include/cupti.h",
            declarations + "CUptiResult CUPTIAPI\ncuptiProfilerIsPassCollected(void*);",
        ),
    )

    (check,) = header_checks(library)
    assert (check.found, check.needed) == (
        "no cuptiProfilerIsPassCollected",
        "CUPTI 12.6.37, the first to export it",
    )


def test_a_programs_missing_library_is_named_with_its_folder_and_it_is_not_run(
    root, install, machine, tmp_path
):
    library = install("usr/local/cuda-12.6/extras/CUPTI/lib64/libcupti.so.12", 24)
    source = tmp_path / "tool.c"
    source.write_text(
        f'#include <stdio.h>\nint cuptiGetVersion();\nint main() {{ fopen("{tmp_path}/ran", "w"); cuptiGetVersion(); }}'
    )
    program = build(
        "tool",
        [source],
        f"-L{library.parent}",
        "-l:libcupti.so.12",
        compiler="gcc",
        folder=tmp_path,
    )
    (root / "etc").mkdir()
    (root / "etc/ld.so.cache").symlink_to("/etc/ld.so.cache")
    if "libcupti.so.12" in subprocess.getoutput("/sbin/ldconfig -p"):
        pytest.skip("this machine's loader has a CUPTI 12")

    (missing,) = program_checks(program, machine())
    assert missing.found == f"{library}, where the loader does not look"
    assert f"export LD_LIBRARY_PATH={library.parent}" in missing.fix
    assert [
        each.status for each in program_checks(program, machine(LD_LIBRARY_PATH=library.parent))
    ] == ["ok"]
    assert not (tmp_path / "ran").exists()


def test_env_prints_the_variables_for_the_users_shell_and_tests_them(record, double):
    result = doctor(record, "--env", SHELL="/bin/tcsh")

    assert result.stdout.splitlines() == [
        f"setenv LD_LIBRARY_PATH {double};",
        f"setenv NVTX_INJECTION64_PATH {double}/libcupti.so.13;",
    ]
    assert (result.returncode, "NVTX callbacks arrive" in result.stderr) == (0, True)


def test_a_path_stays_text_in_each_shell():
    path = "/it's $HOME/`x`"
    script = assignment("sh", "P", path) + ' printf %s "$P"'

    assert subprocess.check_output(["sh", "-c", script], text=True) == path
    assert assignment("powershell", "P", path) == "$env:P = '/it''s $HOME/`x`'"
    assert assignment("powershell", "P", "it\u2019s") == "$env:P = 'it\u2019\u2019s'"


@pytest.mark.skipif(
    not os.environ.get("TEST_REAL_WHEELS"), reason="downloads; set TEST_REAL_WHEELS=1"
)
@pytest.mark.parametrize(
    ("wheel", "lacks"),
    [
        ("nvidia-cuda-cupti-cu12==12.5.39", ["no cuptiProfilerIsPassCollected"]),
        ("nvidia-cuda-cupti-cu12==12.6.80", []),
        ("nvidia-cuda-cupti==13.2.86", ["no cuptiIsTracingSessionRunning"]),
    ],
)
def test_real_wheels(wheel, lacks):
    version = wheel.partition("==")[2]
    folder = BUILD / "wheels" / version
    if not folder.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, wheel],
            check=True,
        )
    result = gputime("doctor", "--cupti", folder, "--format", "json")
    diagnosis = json.loads(result.stdout)

    assert result.returncode in (0, 1)
    assert diagnosis["cupti"][0]["version"] == version
    assert [
        each["found"] for each in diagnosis["checks"] if each["id"] == "declared_not_exported"
    ] == lacks
