import shutil
import subprocess
from pathlib import Path

import pytest

from tests.building import COLLECTOR, DOUBLE, SAMPLER, TESTS, build, build_numbered, cxx_flags
from tests.pythons import MINORS, python
from tests.running import by_name, line_of

LINES = """
    import threading, double_cuda as cuda

    class Modèle:
        def forward(self):
            cuda.launch(ns=5000)  # method

    def steps():
        while True:
            yield cuda.launch(ns=300)  # generator

    def deep(levels):
        return deep(levels - 1) if levels else cuda.launch(ns=20)  # deep

    for _ in range(2):
        list(map(Modèle.forward, [Modèle()]))
    next(steps())
    deep(500)
    other = threading.Thread(target=lambda: cuda.launch(ns=1))  # thread
    other.start()
    other.join()
"""
REUSED_CODE = """
    import double_cuda as cuda
    for number in range(1, 201):
        source = "\\n" * (number % 7) + f"cuda.launch(ns={number})"
        exec(compile(source, f"made{number % 5}.py", "exec"))
"""


@pytest.mark.parametrize("minor", MINORS)
def test_gpu_time_lands_on_the_users_lines(record, minor):
    _, script = record.script(LINES, "entraînement 训练.py")
    lines = record.run([python(minor), script]).report["source_lines"]

    assert [(each["file"], each["line"], each["launches"], each["total_ns"]) for each in lines] == [
        (str(script), line_of(script, "# method"), 2, 10_000),
        (str(script), line_of(script, "# generator"), 1, 300),
        (str(script), line_of(script, "# deep"), 1, 20),
        (str(script), line_of(script, "# thread"), 1, 1),
    ]
    assert lines[0]["function"] in ("forward", "Modèle.forward")


@pytest.mark.parametrize("minor", MINORS)
def test_code_objects_that_are_freed_and_reused_are_told_apart(record, minor):
    run = record.run([python(minor), record.script(REUSED_CODE)[1]])

    wanted = {}
    for number in range(1, 201):
        place = f"made{number % 5}.py", number % 7 + 1
        wanted[place] = wanted.get(place, 0) + number
    assert {
        (each["file"], each["line"]): each["total_ns"] for each in run.report["source_lines"]
    } == wanted


@pytest.mark.parametrize("minor", MINORS)
@pytest.mark.parametrize("part", ["python", "sampler"])
def test_the_layout_of_each_python_is_that_of_its_headers(part, minor, tmp_path):
    where = "import sysconfig; print(sysconfig.get_path('include'), end='')"
    headers = Path(subprocess.check_output([python(minor), "-c", where], text=True))
    if not (headers / "Python.h").exists():
        pytest.skip(f"no headers of Python 3.{minor}")
    programs = TESTS / "programs"
    includes = (f"-I{each}" for each in (headers, headers / "internal"))
    theirs = build(
        "theirs", [programs / f"{part}_offsets.c"], *includes, compiler="gcc", folder=tmp_path
    )
    ours = build(
        "ours",
        [programs / f"our_{part}_offsets.cpp"],
        f"-I{COLLECTOR}",
        f"-I{SAMPLER}",
        folder=tmp_path,
    )

    assert (
        subprocess.check_output([ours, str(minor)]).split()
        == subprocess.check_output([theirs]).split()
    )


def test_an_unknown_interpreter_gets_no_lines_and_a_note(record, double, tmp_path):
    source = tmp_path / "future.cpp"
    source.write_text("""
        #include "driver.hpp"
        extern "C" const char* Py_GetVersion() { return "3.99.0 (main)"; }
        int main() { double_init(), double_launch_many("k", 5, 1); }
    """)
    flags = (*cxx_flags(), f"-I{DOUBLE}", "-rdynamic", double / "libcuda.so.1")
    run = record.run([build("future", [source], *flags, folder=tmp_path)])

    assert run.report["source_lines"] is None
    assert "no source lines for Python 3.99.0" in run.text


def test_stacks_can_be_turned_off(record):
    assert record.python(LINES, "--stacks", "none").count("frames") == 0


def test_pytorchs_backward_thread_is_labelled(record):
    run = record.python("""
        import ctypes, double_cuda as cuda
        cuda.launch(ns=10)
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        def backward(_):
            libc.prctl(15, b"pt_autograd_0")
            cuda.launch(ns=20)
        libc.pthread_create(ctypes.byref(thread), None, backward, None)
        libc.pthread_join(thread, None)
    """)

    assert [(each["backward"], each["total_ns"]) for each in run.report["source_lines"]] == [
        (True, 20),
        (False, 10),
    ]


def test_native_lines_survive_inlining_and_the_binary_and_tell_libraries_calls_apart(
    record, double, tmp_path
):
    library_source, source = tmp_path / "blas.cpp", tmp_path / "solver.cpp"
    library_source.write_text(
        '#include "driver.hpp"\nint gemm() { double_launch_many("gemm", 7, 2); return 1; }'
    )
    source.write_text("""
        #include "driver.hpp"
        int gemm();
        inline __attribute__((always_inline)) void step() {
          double_launch_many("step", 500, 1);  // inlined
        }
        int main() {
          double_init();
          step();
          return gemm() - 1;  // through a library
        }
    """)
    flags = (*cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1")
    library = build("libcublas.so", [library_source], *flags, "-shared", "-fPIC", folder=tmp_path)
    program = build("solver", [source], *flags, library, folder=tmp_path)
    run = record.run([program], "--stacks", "native", "--calls", "all")
    program.unlink()

    assert [(each["line"], each["total_ns"]) for each in run.report["source_lines"]] == [
        (line_of(source, "// inlined"), 500),
        (line_of(source, "// through"), 14),
    ]
    assert by_name(run.report["calls"])["cudaLaunchKernel"]["by_library"] == {"libcublas": 2}


@pytest.mark.skipif(not shutil.which("gfortran"), reason="no gfortran")
def test_fortran_lines(record, double, tmp_path):
    source = tmp_path / "solver.f90"
    source.write_text("""
        program solver
          interface
            subroutine double_init() bind(c)
            end subroutine
            subroutine double_memset(bytes, fill, ns) bind(c)
              integer(8), value :: bytes, ns
              integer(4), value :: fill
            end subroutine
          end interface
          call double_init()
          call double_memset(64_8, 0, 30_8)  ! here
        end program
    """)
    program = build(
        "solver", [source], "-g", double / "libcuda.so.1", compiler="gfortran", folder=tmp_path
    )
    (line,) = record.run([program], "--stacks", "native").report["source_lines"]

    assert (line["file"], line["line"], line["total_ns"]) == (
        str(source),
        line_of(source, "! here"),
        30,
    )


def test_a_program_with_no_lines_is_told_how_to_get_them(record, double):
    command = [build_numbered(double), 10]

    assert "`--stacks native`" in record.run(command).text
    assert "--stacks" not in record.run(command, "--stacks", "none").text
