"""Samples a program that frees its frames as fast as it can, and looks for frames that never existed.

Usage: python -m tests.sampling_stress [SECONDS [PYTHON]]
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gputime.profile.columns import records_of
from gputime.recording.conversion import read_segment
from tests.building import BUILD, TESTS, build_sampling_host

CHURN = TESTS / "programs/churn.py"
_LINES = CHURN.read_text().splitlines()


def _lines_of_functions():
    """Returns the lines on which each function of the program can be."""
    found, codes = {}, [compile(CHURN.read_text(), str(CHURN), "exec")]
    for code in codes:
        codes += [each for each in code.co_consts if hasattr(each, "co_lines")]
        found[code.co_name] = {code.co_firstlineno, *(line for *_, line in code.co_lines())}
    return found


def _is_possible(frame, caller, lines):
    name, line = frame["function"].rpartition(".")[2], frame["line"]
    if made := re.fullmatch(r"made_(\d+)\.py", frame["file"]):
        is_real = name in ("<module>", f"made_{made[1]}") and line in (
            None,
            1,
            int(made[1]) % 9 + 1,
        )
        name = name.partition("_")[0]
    elif frame["file"] == str(CHURN):
        is_real = line is None or line in lines.get(name, ())
    else:
        is_real = frame["file"].startswith("<") or Path(frame["file"]).exists()
    if not (is_real and caller):
        return is_real and (name == "<module>" or frame["file"] != str(CHURN))
    caller_name = caller["function"].rpartition(".")[2]
    if caller["file"].startswith("made_"):
        return False
    if (
        caller["file"] != str(CHURN)
        or caller_name in ("<module>", "main", "<listcomp>")
        or not caller["line"]
    ):
        return True
    return name in _LINES[caller["line"] - 1].partition("# calls ")[2].split(", ")


def sample_churn(host, python, seconds, folder):
    """Returns the number of samples of each function, and the frames that cannot have existed."""
    subprocess.run([*host, folder, python, CHURN, str(seconds), "1"], check=True)
    frames, counts = {}, Counter()
    for log in sorted(folder.iterdir()):
        segment = read_segment(log)
        frames |= {each["stack"]: each for each in records_of(segment.records("sampled_frames"))}
        for run in records_of(segment.records("sample_runs")):
            if run["stack"]:
                counts[(frames[run["stack"]]["function"] or "").rpartition(".")[2]] += run["count"]
    lines = _lines_of_functions()
    with_callers = ((each, frames.get(each["parent"])) for each in frames.values() if each["file"])
    return counts, [each for each in with_callers if not _is_possible(*each, lines)]


def main(seconds="600", python=sys.executable):
    host = build_sampling_host("-O2", folder=BUILD / "sampler")
    with tempfile.TemporaryDirectory() as scratch:
        counts, invented = sample_churn([host], python, seconds, Path(scratch, "samples"))
    print(f"{counts.total():,} samples, {len(invented)} invented frames", *invented[:20], sep="\n")
    sys.exit(bool(invented))


if __name__ == "__main__":
    main(*sys.argv[1:])
