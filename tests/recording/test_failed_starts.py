"""Whatever the collector lacks as it starts, the program runs on and the verdict gives the cause."""

import errno
import os
import subprocess
from itertools import count

import pytest
from msgspec.structs import replace

from gputime.analyses.capture.absence import explain_absence
from gputime.analyses.capture.endings import ending_problems
from gputime.analyses.capture.losses import loss_problems
from gputime.profile import folder as layout
from gputime.profile.metadata import FORMAT_VERSION, Manifest, RecordingOptions, write_json
from gputime.recording.environment import collector_variables, find_collector
from gputime.recording.liveness import own_invocation
from gputime.reports.wording.capture import describe_problems
from gputime.sources.opening import open_profile
from tests.building import DOUBLE, TESTS, build, cxx_flags
from tests.running import gputime

STATUS = 7
ENTRIES = ["cuda", "nvtx"]


@pytest.fixture(scope="module")
def first_call(double):
    flags = (*cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1", "-ldl")
    return build("first_call", [TESTS / "programs/first_call.cpp"], *flags)


@pytest.fixture(scope="module")
def faults():
    flags = (*cxx_flags(), "-shared", "-fPIC", "-ldl")
    return build("faults.so", [TESTS / "programs/faults.cpp"], *flags)


def run_without_launcher(command, profile, double, variables):
    """Leaves what `gputime run` would, in a few milliseconds."""
    profile.mkdir()
    write_json(profile / layout.MANIFEST, Manifest(FORMAT_VERSION, "a test", "job", 0))
    invocation = own_invocation(["first_call"], RecordingOptions(), None)
    ours = collector_variables(find_collector(), double / "libcupti.so.13", profile, 0, invocation)
    environment = ours | {"LD_LIBRARY_PATH": str(double)} | variables
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    ended = replace(invocation, end_ns=1, status=result.returncode)
    write_json(layout.invocation_file(profile, invocation.id), ended)
    return result


def outcome(path):
    """Returns the verdict's messages, and whether all that the program did was recorded."""
    with open_profile(path) as profile:
        noticed = [
            *explain_absence(profile, still_running=False),
            *ending_problems(profile),
            *loss_problems(profile),
        ]
        counts = [profile.row_count(table) for table in ("kernels", "calls", "ranges")]
    return [each.message for each in describe_problems(noticed)], counts


@pytest.mark.parametrize("lasts", [False, True], ids=["once", "from_then_on"])
@pytest.mark.parametrize(
    ("kind", "cause", "least_faults"),
    [("memory", "memory", 20), ("thread", "threads", 3), ("file", os.strerror(errno.EIO), 8)],
)
@pytest.mark.parametrize("entry", ENTRIES)
def test_each_step_of_the_start_up_fails_in_turn(
    first_call, faults, double, tmp_path, entry, kind, cause, least_faults, lasts
):
    everything = [3, 3, 2 if entry == "nvtx" else 1]
    wrong = {}
    for number in count(1):
        profile, fired = tmp_path / f"{number}.gputime", tmp_path / f"{number}.fired"
        variables = {
            "LD_PRELOAD": str(faults),
            "FAULT_KIND": kind,
            "FAULT_AT": str(number),
            "FAULT_ERRNO": str(errno.EIO),
            "FAULT_LOG": str(fired),
        } | ({"FAULT_LASTS": "1"} if lasts else {})
        result = run_without_launcher([first_call, entry], profile, double, variables)
        messages, counts = outcome(profile)
        if (result.returncode, result.stdout, result.stderr) != (STATUS, "finished\n", ""):
            wrong[number] = result
        elif not (all(cause in each for each in messages) if messages else counts == everything):
            wrong[number] = messages, counts
        if not fired.exists():
            break

    assert not wrong, "\n".join(map(str, wrong.items()))
    assert (messages, counts) == ([], everything)
    assert number > least_faults


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("spare_kb", [200, 700, 4_000, 30_000, 62_000, 200_000])
def test_with_little_address_space_the_program_runs_on(
    first_call, double, tmp_path, entry, spare_kb
):
    profile = tmp_path / "run.gputime"
    result = run_without_launcher([first_call, entry, str(spare_kb)], profile, double, {})
    (message,), _ = outcome(profile)

    assert (result.returncode, result.stdout, result.stderr) == (STATUS, "finished\n", "")
    assert "too little memory or address space" in message


@pytest.mark.parametrize("entry", ENTRIES)
def test_with_no_more_threads_the_program_runs_on(record, first_call, entry):
    run = record.run([first_call, entry, "threads"], status=STATUS)

    assert run.result.stdout == "finished\n"
    assert list(run.problems) == ["collector_failed"]
    assert "no more threads could be started" in run.text


def test_the_cause_goes_into_a_copy_and_not_into_the_next_run(record, first_call):
    failed = record.run([first_call, "cuda", "30000"], status=STATUS)
    copy = record.folder / "copy.gputime"
    gputime("export", failed.path, "--to", "gputime", "-o", copy, check=True)
    assert list(failed.problems) == list(record.open(copy).problems) == ["collector_failed"]

    again = [*record.options, "-o", failed.path, "--force", first_call, "cuda"]
    assert "Capture complete" in gputime(*again, env=record.environment).stderr
    assert list(failed.path.glob("unrecorded-*")) == []
