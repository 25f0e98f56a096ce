"""The exports work on batches of columns. These tests compare that with plain loops over rows."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputime.exporters import batches, protobuf
from gputime.exporters.export import export
from gputime.exporters.lanes import LanePacker
from gputime.model.selection import Selection
from tests.exporters.test_exports import AWKWARD, MEMORY_AND_OPENACC, in_perfetto
from tests.profiles import call, kernel, span

integers = st.integers(-(2**62), 2**62) | st.integers(-2, 2)


@given(st.lists(st.tuples(integers, integers, st.booleans()), min_size=1))
def test_equal_rows_are_numbered_in_order_of_appearance(rows):
    groups = batches.group_rows(*map(np.array, zip(*rows, strict=True)))

    distinct = list(dict.fromkeys(rows))
    assert groups.numbers.tolist() == [distinct.index(row) for row in rows]
    assert groups.first_rows.tolist() == [rows.index(row) for row in distinct]


@given(st.lists(st.sampled_from(["a", "b", "", None])))
def test_texts_keep_their_strings_and_their_nulls(strings):
    stored = np.array([each or "" for each in strings], object)
    texts = batches.as_texts(np.ma.array(stored, mask=[each is None for each in strings]))

    assert [texts.values[code] for code in texts.codes] == strings


@given(st.lists(integers | st.sampled_from([127, 128, 2**14 - 1, 2**14]), min_size=1))
def test_a_filled_template_equals_the_message_encoded_directly(numbers):
    values = np.array(numbers)
    templates = [protobuf.message(1, protobuf.blank_number(2, "n", size)) for size in range(11)]
    messages = protobuf.Messages(templates, protobuf.varint_sizes(values))
    messages.fill_varints(messages.blanks("n")[1], values)

    assert messages.data == b"".join(protobuf.message(1, protobuf.number(2, n)) for n in numbers)


def first_fit(spans, may_nest):
    lanes = [[] for _ in spans]
    for start, end in spans:
        for number, ends in enumerate(lanes):
            if all(other <= start or (may_nest and end <= other) for other in ends):
                ends.append(end)
                yield number
                break


@pytest.mark.parametrize("may_nest", [False, True])
@pytest.mark.parametrize("longest", [3, 30, 600])
def test_each_event_goes_on_the_first_lane_where_it_fits(longest, may_nest):
    chance = np.random.default_rng(longest)
    starts = np.sort(chance.integers(0, 1000, 600))
    ends = starts + chance.integers(0, longest, 600)
    packer = LanePacker(may_nest)
    lanes = [packer.pack(starts[rows], ends[rows]) for rows in np.split(np.arange(600), 20)]

    wanted = first_fit(list(zip(starts, ends, strict=True)), may_nest)
    assert np.concatenate(lanes).tolist() == list(wanted)


@pytest.mark.parametrize("to", ["chrome", "perfetto", "nvprof"])
def test_an_export_is_the_same_for_any_batch_size(make, tmp_path, monkeypatch, to):
    profile = make(AWKWARD + MEMORY_AND_OPENACC).profile

    def exported(size):
        monkeypatch.setattr(batches, "ROWS_PER_BATCH", size)
        export(profile, to, path := tmp_path / f"in batches of {size}", Selection())
        if to != "nvprof":
            return path.read_bytes()
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    assert exported(1) == exported(3) == exported(1000)


def test_percent_signs_and_quotes_stay_text_in_chrome_json(make, tmp_path):
    name = '100%d "%s" %'
    rows = [
        span(0, 9, name, domain=name),
        ("threads", {"thread": 100, "name": name}),
        ("samples", {"name": name, "unit": "%", "start_ns": 1, "device": 0, "value": 0.5}),
    ]
    export(make(rows).profile, "chrome", tmp_path / "out", Selection())

    events = {
        each["ph"]: each for each in json.loads((tmp_path / "out").read_text())["traceEvents"]
    }
    assert (events["X"]["name"], events["X"]["args"]) == (name, {"domain": name})
    assert (events["C"]["name"], events["C"]["args"]) == (f"{name} (%)", {"value": 0.5})
    assert events["M"]["args"] == {"name": f"thread 100 ({name})"}


@pytest.mark.parametrize("to", ["chrome", "perfetto"])
def test_each_flow_leads_from_a_launch_to_its_own_work(make, tmp_path, to):
    rows = [
        call(10, 12, "cudaGraphLaunch", correlation=300),
        call(20, 22, correlation=2),
        kernel(30, 31, "first node", 300),
        kernel(32, 33, "alone", 2),
        kernel(34, 35, "second node", 300),
        kernel(5, 6, "before its launch", 2),
    ]
    export(make(rows).profile, to, tmp_path / "out", Selection())

    assert in_perfetto(
        tmp_path / "out",
        """SELECT json_group_object(work.name, launch.name) FROM flow
           JOIN slice AS launch ON launch.id = slice_out JOIN slice AS work ON work.id = slice_in""",
    ) == {
        "first node": "cudaGraphLaunch",
        "second node": "cudaGraphLaunch",
        "alone": "cudaLaunchKernel",
    }


def test_an_nvprof_database_keeps_every_call_of_a_long_run(make, load, tmp_path):
    rows = [call(n, n + 1, "cudaFree", n, thread=2**32 - 1) for n in range(1, 400)]
    export(make(rows).profile, "nvprof", tmp_path / "out.nvvp", Selection())

    assert load(tmp_path / "out.nvvp").rows(
        "SELECT name, correlation, end_ns - start_ns, thread FROM calls ORDER BY start_ns"
    ) == [("cudaFree", n, 1, 2**32 - 1) for n in range(1, 400)]
