"""Compiles what the tests need, once for each state of its sources."""

import fcntl
import hashlib
import subprocess
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
DOUBLE = TESTS / "double"
COLLECTOR = ROOT / "collector"
SAMPLER = ROOT / "sampler"
BUILD = ROOT / "build" / "tests"


def cuda_headers():
    import nvidia.cu13

    return next(Path(folder, "include") for folder in nvidia.cu13.__path__)


def build(name, sources, *flags, compiler="g++", folder=BUILD, headers=()):
    target = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    headers = headers or [
        each for parent in {source.parent for source in sources} for each in parent.glob("*.*h*")
    ]
    inputs = [each.read_bytes() for each in sorted([*sources, *headers]) if each.is_file()]
    fingerprint = hashlib.sha256(repr((inputs, flags)).encode()).hexdigest()
    with (folder / f"{name}.built").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != fingerprint or not target.exists():
            subprocess.run([compiler, "-o", target, *sources, *flags], check=True)
            stamp.truncate(0)
            stamp.write(fingerprint)
    return target


def cxx_flags():
    return (
        "-std=c++17",
        "-O1",
        "-g",
        "-Wall",
        "-Werror",
        "-pthread",
        "-isystem",
        str(cuda_headers()),
    )


def build_double(*flags, compiler="g++", folder=BUILD / "double"):
    """The folder with libcuda, libcupti, NCCL and NVML."""

    def library(name, *sources, links=()):
        shared = ("-shared", "-fPIC", f"-Wl,-soname,{name}", *links, "-ldl")
        paths = [DOUBLE / source for source in sources]
        return build(name, paths, *cxx_flags(), *flags, *shared, compiler=compiler, folder=folder)

    driver = library(
        "libcuda.so.1", "driver.cpp", "cupti.cpp", "counters.cpp", "graphs.cpp", "pc_sampling.cpp"
    )
    library("libcupti.so.13", "cupti_version.cpp", links=(str(driver),))
    library("libnccl.so.2", "nccl.cpp", links=(str(driver),))
    library("libnvidia-ml.so.1", "nvml.cpp")
    return folder


def build_collector(*flags, folder):
    """The collector for Linux, compiled with flags that the installed one lacks."""
    sources = sorted([*COLLECTOR.glob("*/*.cpp"), *COLLECTOR.glob("os/linux/*.cpp")])
    flags = (*cxx_flags(), f"-I{COLLECTOR}", *flags, "-shared", "-fPIC", "-ldl")
    headers = list(COLLECTOR.rglob("*.hpp"))
    return build("collector.so", sources, *flags, folder=folder, headers=headers)


def build_sampling_host(*flags, folder):
    """A program that runs and samples another. Unlike the launcher, it can have a sanitizer."""
    shared = [
        *COLLECTOR.glob("os/linux/*.cpp"),
        COLLECTOR / "log/chunk.cpp",
        COLLECTOR / "log/log_header.cpp",
    ]
    sources = sorted([TESTS / "programs/sampling_host.cpp", *SAMPLER.glob("*.cpp"), *shared])
    flags = (*cxx_flags(), f"-I{COLLECTOR}", f"-I{SAMPLER}", *flags, "-ldl")
    headers = [*COLLECTOR.rglob("*.hpp"), *SAMPLER.glob("*.hpp")]
    return build("sampling_host", sources, *flags, folder=folder, headers=headers)


def build_numbered(double, **options):
    """A program that launches as many kernels as its argument says, each one recognisable."""
    flags = (*cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1", "-ldl")
    return build("numbered", [TESTS / "programs/numbered.cpp"], *flags, **options)
