import pytest

from tests.running import flat


def test_the_remedy_for_an_unsuitable_cupti_comes_before_the_program_starts(record, double):
    folder = record.folder / ("a-long-folder-name-" * 10)
    folder.symlink_to(double)
    record.options = ("--cupti", folder)
    run = record.run(["sh", "-c", "echo started >&2"], env={"DOUBLE_DRIVER_CUDA": "12020"})

    warning, started, *report = run.result.stderr.splitlines()
    assert warning.startswith("gputime: Run `pip install nvidia-cuda-cupti-cu12`.")
    assert "needs a driver for CUDA 13" in warning
    assert started == "started"
    assert "pip install nvidia-cuda-cupti-cu12" in flat(" ".join(report))


@pytest.mark.parametrize(
    ("name", "wheel", "api", "release", "warning"),
    [
        ("libcupti.so.12", "12.4.127", 22, "12.4.127", "12.4.127, which loses kernels"),
        ("libcupti.so.12", None, 22, "12.4", "12.4, whose update 12.4.127 loses kernels"),
        ("libcupti.so.12", "12.4.99", 22, "12.4.99", None),
        ("libcupti.so.12", "12.1.105", 18, "12.1.105", None),
        ("libcupti.so.12", None, 18, "12.0 or 12.1", None),
    ],
)
def test_the_programs_own_cupti_is_named_by_its_true_release(
    record, double, tmp_path, name, wheel, api, release, warning
):
    own = tmp_path / "site" / "nvidia" / "cuda_cupti" / "lib" / name
    own.parent.mkdir(parents=True)
    own.write_bytes((double / "libcupti.so.13").read_bytes())
    if wheel:
        (tmp_path / "site" / f"nvidia_cuda_cupti_cu12-{wheel}.dist-info").mkdir()
    source = f"import ctypes, double_cuda as cuda; ctypes.CDLL({str(own)!r}); cuda.launch()"
    run = record.python(source, env={"DOUBLE_CUPTI_VERSION": str(api)})
    (tmp_path / "site").rename(tmp_path / "gone")  # as on the machine where the profile is read

    assert f"its own CUPTI {release}, " in run.notes["programs_cupti"]["message"]
    assert warning in run.text if warning else "cupti_loses_kernels" not in run.notes
