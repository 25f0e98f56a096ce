"""Our `nvprof -i`, and the real one."""

import csv
import shutil
import subprocess

import pytest

from gputime.nvprof import meaning
from gputime.nvprof.flags import parse
from gputime.nvprof.output import PREFIX
from gputime.nvprof.result import result_lines

needs_nvprof = pytest.mark.skipif(not shutil.which("nvprof"), reason="no nvprof on PATH")

VIEWS = [
    "",
    "--print-gpu-summary",
    "--print-api-summary",
    "--print-summary-per-gpu",
    "--print-gpu-trace",
    "--print-api-trace",
    "--print-gpu-trace --print-api-trace",
]
FORMS = ["", "--csv", "-u col", "-u s", "-u ms", "-u us", "-u ns", "--csv -u ns", "--csv -u ms"]


def theirs(path, options):
    result = subprocess.run(
        ["nvprof", "-i", path, *options.split()], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "")
    return result.stderr.splitlines()


def ours(profile, options):
    flags = parse(options.split())
    return list(result_lines(profile, meaning.style_of(flags, PREFIX), meaning.view_of(flags)))


def differences(mine, real):
    """The first few, since a whole trace is too long to show."""
    pairs = zip([*mine, *[None] * len(real)], [*real, *[None] * len(mine)], strict=True)
    return [(one, other) for one, other in pairs if one != other][:2]


def table(text):
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("==")))
