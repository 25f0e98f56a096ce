"""A Windows machine under Wine, with gputime's wheel installed and the double as its driver."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.building import BUILD, DOUBLE, ROOT, build, cxx_flags
from tests.release.conftest import succeeds
from tests.running import clean_environment

COMPILER = "x86_64-w64-mingw32-g++-posix"
CUPTI = "cupti64_2025.3.1.dll"
_PACKING = ROOT / "collector/os/windows/cupti_packing.hpp"


def cross_build(name, sources, *flags):
    common = (*cxx_flags(), f"-I{DOUBLE}", "-include", _PACKING, "-static", "-s")
    return build(name, sources, *common, *flags, compiler=COMPILER, folder=BUILD / "windows")


def build_double():
    """The driver, NVML and CUPTI, which forwards all but one of its functions to the driver."""
    sources = [
        DOUBLE / name
        for name in ("driver.cpp", "cupti.cpp", "counters.cpp", "graphs.cpp", "pc_sampling.cpp")
    ]
    driver = cross_build("nvcuda.dll", sources, "-shared")
    text = "".join(source.read_text() for source in sources)
    names = sorted({*re.findall(r"CUptiResult\s+(cupti\w+)\(", text), "InitializeInjectionNvtx2"})
    forwards = driver.with_name("cupti.def")
    forwards.write_text(
        "EXPORTS\ncuptiGetVersion\n" + "".join(f"{name} = nvcuda.{name}\n" for name in names)
    )
    cupti = cross_build(CUPTI, [DOUBLE / "cupti_version.cpp", forwards], "-shared", driver)
    return driver, cross_build("nvml.dll", [DOUBLE / "nvml.cpp"], "-shared"), cupti


@dataclass
class Windows:
    python: Path
    prefix: Path

    @property
    def toolkit(self):
        return self.prefix / "drive_c/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0"

    @property
    def site(self):
        return self.prefix / "drive_c/site-packages"

    @property
    def driver(self):
        return self.prefix / "drive_c/windows/system32/nvcuda.dll"

    def install(self, wheel):
        self.run("winecfg", "-v", "win10")
        # pip judges markers by the system that it runs on, so Windows' own needs are named.
        succeeds(
            sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", self.site,
            "--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:",
            wheel, "pefile", "colorama", "nvtx",
        )  # fmt: skip
        shutil.move(self.site / "nvidia", self.prefix / "drive_c/real/nvidia")
        shutil.copy(DOUBLE / "site-packages/double_cuda.py", self.site)
        driver, nvml, cupti = build_double()
        for library in (driver, nvml):
            shutil.copy(library, self.driver.parent)
        (self.toolkit / "extras/CUPTI/lib64").mkdir(parents=True)
        shutil.copy(cupti, self.toolkit / "extras/CUPTI/lib64")

    def environment(self, **added):
        environment = clean_environment(
            WINEPREFIX=self.prefix,
            WINEDEBUG="-all",
            # Wine's own C runtime lacks functions that NumPy needs. A crash starts no debugger.
            WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
            PYTHONPATH=r"C:\site-packages",
            LC_ALL="C.UTF-8",
        )
        unwanted = ("CUDA", "PYTHONDONTWRITE", "SHELL")
        return {
            name: value for name, value in environment.items() if not name.startswith(unwanted)
        } | added

    def run(self, *command, cwd=None, **variables):
        return subprocess.run(
            ["wine", *map(str, command)],
            env=self.environment(**variables),
            cwd=cwd,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
        )

    def gputime(self, *arguments, **options):
        return self.run(self.python, "-m", "gputime", *arguments, **options)
