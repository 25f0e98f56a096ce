import io
import re
import sys
import tarfile
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from tests.building import (
    BUILD,
    ROOT,
    build_double,
    build_numbered,
)
from tests.release.conftest import built, succeeds, tool
from tests.running import clean_environment

OLD_GLIBC_CXX = "x86_64-conda-linux-gnu-g++"
COLLECTOR = "gputime/native/libgputime_collector.so"


@pytest.fixture
def wheel():
    return built("*manylinux_2_28_x86_64.whl")


def test_the_collector_exports_only_its_entry_points_and_needs_only_glibc_2_28(wheel):
    elf = ELFFile(io.BytesIO(zipfile.ZipFile(wheel).read(COLLECTOR)))

    symbols = elf.get_section_by_name(".dynsym").iter_symbols()
    assert {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"} == {
        "InitializeInjection", "InitializeInjectionNvtx2", "InitializeInjectionNvtxExtension",
        "acc_register_library", "gputime_begin", "gputime_end", "gputime_now",
        "gputime_begin_operator", "gputime_end_operator",
        "gputime_note_out_of_memory", "gputime_note_tensor", "gputime_serve_attach",
    }  # fmt: skip
    tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    assert not {"DT_RPATH", "DT_RUNPATH"} & {each["d_tag"] for each in tags}
    for library, versions in elf.get_section_by_name(".gnu.version_r").iter_versions():
        assert re.match(r"(libc|libm|libdl|libpthread|librt)\.so|ld-linux", library.name)
        assert all(int(each.name.split(".")[1]) <= 28 for each in versions)


def test_the_collector_records_on_glibc_2_28_itself(wheel, record):
    compiler, folder = tool(OLD_GLIBC_CXX), BUILD / "old-glibc"
    libraries = f"{succeeds(compiler, '-print-sysroot').strip()}/lib64"
    double = build_double(compiler=compiler, folder=folder)
    program = build_numbered(double, compiler=compiler, folder=folder)
    collector = zipfile.ZipFile(wheel).extract(COLLECTOR, record.folder)

    run = record.run([
        "env", f"CUDA_INJECTION64_PATH={collector}", f"NVTX_INJECTION64_PATH={collector}",
        f"GPUTIME_CUPTI={double}/libcupti.so.13",
        f"{libraries}/ld-2.28.so", "--library-path", f"{libraries}:{double}", program, "3000",
    ])  # fmt: skip

    assert (run.count("kernels"), run.count("ranges")) == (3000, 3000)
    assert run.report["capture"]["complete"]


def test_no_package_holds_a_file_of_nvidias_or_a_path_of_the_build(wheel):
    names = tarfile.open(built("*.tar.gz")).getnames()  # noqa: SIM115
    for archive in map(zipfile.ZipFile, (wheel, built("*-win_amd64.whl"))):
        names += archive.namelist()
        assert not any(bytes(ROOT) + b"/src" in archive.read(each) for each in archive.namelist())
    assert not [name for name in names if re.search(r"/(lib)?cupti[^/]*\.(h|so|dll)\b", name)]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_in_a_fresh_environment(wheel, source, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a checkout")
    succeeds(sys.executable, "-m", "venv", tmp_path)
    # As PyTorch does, this pins one CUPTI exactly, and not the newest.
    wanted = [wheel if source == "wheel" else f"git+{ROOT.as_uri()}", "nvidia-cuda-cupti==13.0.48"]
    succeeds(tmp_path / "bin/pip", "install", "--no-compile", *wanted)

    def gputime(*arguments, **variables):
        return succeeds(
            tmp_path / "bin/gputime", *arguments, cwd=tmp_path, env=clean_environment(**variables)
        )

    assert "620 kernels" in gputime("demo")
    assert list(tmp_path.glob(f"lib/*/site-packages/{COLLECTOR}"))
    completion = {
        "_GPUTIME_COMPLETE": "bash_complete",
        "COMP_WORDS": "gputime rep",
        "COMP_CWORD": 1,
    }
    assert gputime(**completion) == "plain,report\n"
