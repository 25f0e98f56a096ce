"""The report does not depend on how a run is cut into slices and parts, or on what is cached."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputime.analyses.report import ReportOptions
from gputime.analyses.sweep import live, store
from gputime.analyses.sweep.live import ProcessCache, store_summaries
from gputime.analyses.sweep.totals import Totals
from gputime.model import event_reader, slices
from gputime.model.selection import Selection
from gputime.profile import folder as layout
from gputime.profile import writer
from gputime.profile.parts import read_part
from gputime.profile.process import assemble_process
from gputime.sources.opening import open_profile
from tests.profiles import MS, call, kernel, write_profile
from tests.random_runs import random_run
from tests.running import report_of


@pytest.fixture(autouse=True)
def no_process_is_small():
    with patch.object(event_reader, "SMALL_PROCESS_ROWS", 0):
        yield


def report_with(path, rows_per_slice, options=None):
    with patch.object(slices, "ROWS_PER_SLICE", rows_per_slice), open_profile(path) as profile:
        return report_of(profile, options)


def write_in_parts(path, rows, rows_per_part):
    """Rows reach the parts in the order in which they end, as they do from the collector."""
    rows = sorted(rows, key=lambda row: row[1].get("end_ns") or 0)
    with patch.object(writer, "_ROWS_HELD", rows_per_part):
        return write_profile(path, rows, in_order=True)


def summarise_part_by_part(path, rows_per_slice):
    (folder,) = layout.process_folders(path)
    parts = [read_part(layout.part_folder(folder, each)) for each in layout.segment_numbers(folder)]
    cache = ProcessCache(folder)
    with (
        patch.object(slices, "ROWS_PER_SLICE", rows_per_slice),
        patch.object(live, "_SETTLING_NS", 0),
        open_profile(path) as whole,
    ):
        for count in range(1, len(parts) + 1):
            so_far = replace(whole, processes={0: assemble_process(parts[:count], [])})
            cache.update(so_far, is_whole=count == len(parts))
    return layout.summary_file(folder)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(15, 200), st.integers(150, 600))
def test_the_whole_report_is_the_same_for_any_slices_and_any_cache(
    seed, rows_per_slice, rows_per_part
):
    chance = random.Random(seed)
    rows = random_run(chance)
    middle_ns = chance.choice([row["start_ns"] for table, row in rows if table == "kernels"])
    second_half = ReportOptions(Selection(from_ns=middle_ns))
    with tempfile.TemporaryDirectory() as folder:
        path = write_in_parts(Path(folder, "p"), rows, rows_per_part)
        whole, half = report_with(path, 10**9), report_with(path, 10**9, second_half)

        assert report_with(path, rows_per_slice) == whole
        assert summarise_part_by_part(path, rows_per_slice).exists()
        assert report_with(path, 10**9) == whole
        assert report_with(path, 10**9, second_half) == half


def test_the_random_runs_lead_to_every_kind_of_finding_about_time(make):
    runs = (make(random_run(random.Random(seed))) for seed in range(25))

    assert {id for run in runs for id in run.findings} >= {
        "launch_bound", "needless_sync", "allocation_in_loop", "idle_gaps", "pageable_copies",
        "small_copies", "copies_not_overlapped", "small_grid", "failed_call",
    }  # fmt: skip


@pytest.mark.parametrize("rows_per_slice", [1, 7, 40, 10**6])
def test_a_long_gap_is_found_wherever_the_slices_are_cut(tmp_path, rows_per_slice):
    starts = [place * MS for place in (*range(20), *range(2020, 2040))]
    rows = [
        row
        for id, ns in enumerate(starts)
        for row in (call(ns, ns + 5000, correlation=id), kernel(ns + 5000, ns + MS + 5000, "k", id))
    ]
    (finding,) = report_with(write_profile(tmp_path / "p", rows), rows_per_slice)["findings"]

    assert (finding["id"], finding["at_stake_ns"]) == ("idle_gaps", 2000 * MS - 5000)
    assert finding["example"] == {"start_ns": 20 * MS + 5000, "end_ns": 2020 * MS + 5000}


@pytest.fixture
def summarised(tmp_path):
    path = write_profile(tmp_path / "p", random_run(random.Random(1)))
    report = report_with(path, 100)
    with open_profile(path) as profile:
        store_summaries(profile)
    return path, layout.summary_file(layout.process_folders(path)[0]), report


def test_a_stored_summary_spares_the_sweep(summarised):
    path, _, report = summarised
    with patch.object(Totals, "of", side_effect=AssertionError):
        assert report_with(path, 100) == report


@pytest.mark.parametrize(
    "spoil",
    [
        lambda old: b"",
        lambda old: old[:-9],
        lambda old: old[:40] + b"\xff" + old[41:],
        lambda old: b"x" + old,
    ],
    ids=["empty", "cut", "flipped", "other code"],
)
def test_a_spoilt_summary_is_ignored(summarised, spoil):
    path, file, report = summarised
    file.write_bytes(spoil(file.read_bytes()))

    assert store.load(file.parent) is None
    assert report_with(path, 100) == report


def test_another_runs_summary_is_ignored(summarised, tmp_path):
    other = write_profile(tmp_path / "other", random_run(random.Random(2)))
    report = report_with(other, 100)
    layout.summary_file(layout.process_folders(other)[0]).write_bytes(summarised[1].read_bytes())

    assert report_with(other, 100) == report


def test_the_launcher_stores_a_summary_of_a_long_run(record):
    run = record.python("import double_cuda; double_cuda.launch_many(300_000)")
    (folder,) = layout.process_folders(run.path)
    with patch.object(Totals, "of", side_effect=AssertionError):
        cached = report_with(run.path, 100)
    layout.summary_file(folder).unlink()

    assert len(layout.segment_numbers(folder)) > 1
    assert cached == report_with(run.path, 10**6)
    assert cached["capture"]["launches"] == 300_000


@pytest.mark.parametrize(("variables", "is_stored"), [({}, False), ({"RANK": "0"}, True)])
def test_a_short_run_gets_a_summary_only_as_a_rank(record, variables, is_stored):
    run = record.python("import double_cuda; double_cuda.launch_many(30_000)", env=variables)
    (folder,) = layout.process_folders(run.path)

    assert layout.summary_file(folder).exists() == is_stored
