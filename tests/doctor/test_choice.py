import pytest

from gputime.doctor.diagnosis import diagnose
from gputime.system import probe
from gputime.system.choice import choose_cupti


@pytest.mark.parametrize(
    ("folder", "variables"),
    [
        ("usr/local/cuda-12.6/extras/CUPTI/lib64", {}),
        ("usr/local/cuda/targets/x86_64-linux/lib", {}),
        ("opt/nvidia/hpc_sdk/Linux_x86_64/24.9/cuda/12.6/extras/CUPTI/lib64", {}),
        ("opt/nvidia/nsight-systems/2024.5.1/target-linux-x64", {}),
        ("opt/nvidia/nsight-compute/2024.3.2/host/target-linux-x64", {}),
        ("usr/lib/x86_64-linux-gnu", {}),
        ("usr/lib/wsl/lib", {}),
        ("apps/cuda/lib64", {"CUDA_HOME": "apps/cuda"}),
        ("conda/lib", {"CONDA_PREFIX": "conda"}),
        ("venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib", {"VIRTUAL_ENV": "venv"}),
        (
            "venv/lib/python3.12/site-packages/triton/backends/nvidia/lib/cupti",
            {"VIRTUAL_ENV": "venv"},
        ),
    ],
)
def test_a_copy_that_the_loader_would_not_find_is_found(root, install, machine, folder, variables):
    library = install(f"{folder}/libcupti.so.12", 24)
    (root / "conda/conda-meta").mkdir(parents=True)

    assert (
        choose_cupti(
            machine(**{name: root / each for name, each in variables.items()}), None, None
        ).path
        == library
    )


def test_the_profiled_pythons_copy_comes_before_a_newer_one(root, install, machine):
    install("usr/local/cuda-13.0/lib64/libcupti.so.13", 130001)
    own = install("venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12", 24)
    script = root / "train"
    script.write_text(f"#!{root}/venv/bin/python\n")
    (root / "venv/bin").mkdir()
    (root / "venv/bin/python").touch(0o755)

    assert choose_cupti(machine(), script, None).path == own


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        (
            {"DOUBLE_DRIVER_CUDA": 12040},
            "it needs a driver for CUDA 13 (release 580+), and this one has 12.4",
        ),
        (
            {"DOUBLE_CAPABILITY": "7.0"},
            "CUDA 13 no longer supports Double GPU (compute capability 7.0)",
        ),
    ],
)
def test_of_three_toolkits_the_newest_that_suits_is_used_and_the_others_are_explained(
    install, machine, variables, reason
):
    for release, api in (("11.8", 18), ("12.6", 24), ("13.0", 130001)):
        install(f"usr/local/cuda-{release}/lib64/libcupti.so.{release[:2]}", api)
    copies = diagnose(machine(**variables), None, None).cupti

    assert [(each.version, each.chosen, each.reason) for each in copies] == [
        ("13.0", False, reason),
        ("12.6", True, "the newest that suits the driver and GPU"),
        ("11.8", False, "it would do, but it is no newer"),
    ]
    assert str(choose_cupti(machine(**variables), None, None).path) == copies[1].path


def test_a_copy_that_crashes_hangs_or_lacks_a_function_is_passed_over(
    install, machine, monkeypatch
):
    monkeypatch.setattr(probe, "_TIME_LIMIT_S", 3)
    install("usr/local/cuda-13.3/lib64/libcupti.so.13", 130300, body="*(volatile int*)0 = 1")
    install("usr/local/cuda-13.2/lib64/libcupti.so.13", 130200, body="sleep(100)")
    install("usr/local/cuda-13.1/lib64/libcupti.so.13", 130100, functions="Subscribe")
    sound = install("usr/local/cuda-13.0/lib64/libcupti.so.13", 130001)
    choice = choose_cupti(machine(), None, None)

    assert [(each.objection or "").split()[1:2] for each in choice.verdicts] == [
        ["crashed"],
        ["did"],
        ["lacks"],
        [],
    ]
    assert choice.path == sound


def test_a_copy_too_old_for_the_gpu_and_the_release_that_loses_kernels_are_avoided(
    root, install, machine
):
    site = "venv/lib/python3.12/site-packages"
    install(f"{site}/nvidia/cuda_cupti/lib/libcupti.so.12", 22)
    (root / site / "nvidia_cuda_cupti_cu12-12.4.127.dist-info").mkdir()
    older = install("usr/local/cuda-12.2/lib64/libcupti.so.12", 20)

    assert choose_cupti(machine(VIRTUAL_ENV=root / "venv"), None, None).path == older
    problem = choose_cupti(machine(DOUBLE_CAPABILITY="12.0"), None, None).problem
    assert "needs 12.8 or later" in problem.message


def test_a_stale_copy_is_named_with_its_path_and_the_fix(root, install, machine):
    stale = install("old/libcupti.so.10.1", 12)
    problem = choose_cupti(
        machine(LD_LIBRARY_PATH=f"{root}/driver:{root}/old", DOUBLE_DRIVER_CUDA=12020), None, None
    ).problem

    assert f"{stale}: it is older than 11.8" in problem.message
    assert problem.fix == "Run `pip install nvidia-cuda-cupti-cu12`."


def test_the_stub_driver_is_named_with_its_path_and_the_fix(root, machine):
    problem = choose_cupti(machine(DOUBLE_DRIVER_RESULT=34), None, None).problem

    assert f"{root}/driver/libcuda.so.1 is the toolkit's stub" in problem.message
    assert problem.fix == f"Take {root}/driver out of LD_LIBRARY_PATH."


def test_an_old_drivers_version_is_written_as_people_do_with_a_tool_that_works(machine):
    (check,) = diagnose(machine(DOUBLE_DRIVER_CUDA=10020), None, None).checks

    assert (check.status, check.found) == ("failure", "CUDA 10.2")
    assert "`nvprof -o run.nvvp PROGRAM`" in check.fix
    assert "`gputime report run.nvvp`" in check.fix
