"""Small profiles from numbers that a reader can check, and the real ones that others recorded."""

import json
from itertools import groupby
from pathlib import Path

import pytest

from gputime.profile.database import connect
from gputime.profile.metadata import FORMAT_VERSION, Manifest, ProcessState
from gputime.profile.writer import ProfileWriter
from tests.building import ROOT

RECORDINGS = Path(__file__).parent / "analyses/recordings"
SHARED = ROOT.parent / "shared" / "profiles"
EXPECTED = json.loads((SHARED / "expected.json").read_text()) if SHARED.is_dir() else {}
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no ../shared/profiles")

MAIN_THREAD = 100
MS = 10**6


def kernel(start, end, name="k", correlation=None, stream=7, device=0, **more):
    place = {"correlation": correlation, "stream": stream, "device": device}
    return "kernels", {"name": name, "start_ns": start, "end_ns": end, **place, **more}


def copy(start, end, size=100, direction="HtoD", correlation=None, stream=7, device=0, **more):
    place = {"correlation": correlation, "stream": stream, "device": device}
    return "copies", {
        "start_ns": start,
        "end_ns": end,
        "bytes": size,
        "direction": direction,
        **place,
        **more,
    }


def call(start, end, name="cudaLaunchKernel", correlation=None, thread=MAIN_THREAD, **more):
    row = {"name": name, "start_ns": start, "end_ns": end, "correlation": correlation}
    return "calls", {**row, "thread": thread, **more}


def span(start, end, name="step", thread=MAIN_THREAD, kind="push", **more):
    return "ranges", {
        "name": name,
        "start_ns": start,
        "end_ns": end,
        "thread": thread,
        "kind": kind,
        **more,
    }


def in_ms(*rows):
    return [
        (table, row | {key: round(row[key] * MS) for key in row.keys() & {"start_ns", "end_ns"}})
        for table, row in rows
    ]


def write_profile(folder: Path, *processes, in_order=False, **state):
    """Each process is a list of (table, row). With `in_order`, later rows go to later parts."""
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        for number, rows in enumerate(processes):
            process = writer.add_process(
                ProcessState(pid=MAIN_THREAD + number, ended=True, **state)
            )
            if not in_order:
                rows = sorted(rows, key=lambda each: each[0])
            for table, own in groupby(rows, key=lambda each: each[0]):
                writer.add_records(process, table, [row for _, row in own])
        writer.finish(Manifest(FORMAT_VERSION, "tests", "job", None, source="test"))
    return folder


def totals(profile):
    """Kernels and their time, copies and their bytes."""
    kernels = profile.row("SELECT count(*), coalesce(sum(end_ns - start_ns), 0) FROM kernels")
    return kernels + profile.row("SELECT count(*), if(count(*) = 0, 0, sum(bytes)) FROM copies")
