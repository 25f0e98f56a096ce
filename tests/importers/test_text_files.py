import csv
import gzip
import io
import re

import pytest

from gputime.errors import GputimeError
from gputime.importers.shared import json_events, text_source
from tests.importers.samples import NVPROF_CSV, NVPROF_TEXT, TEXTS, TOTALS, torch_event, torch_trace
from tests.profiles import totals

SAVED_AS = {
    "as written": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "Windows' code page": lambda text: (
        "Résumé, in µs\n" + re.sub(r'"([^"]*)"', r"“\1”", text)
    ).encode("cp1252"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "curly quotes": lambda text: re.sub(r'"([^"]*)"', r"“\1”", text).encode(),
    "output above": lambda text: (
        "Run of 3 May [1, 2]\n" + "epoch 1, loss 0.5\n" * 30_000 + text
    ).encode(),
    "collapsed spaces": lambda text: re.sub(r"[ \t]+", " ", text).encode(),
    "colour codes": lambda text: (
        text if "traceEvents" in text else re.sub(r"(?m)^.+$", "\x1b[32m\\g<0>\x1b[0m", text)
    ).encode(),
    "one coloured line": lambda text: f"\x1b[32mRun\x1b[0m\n{text}".encode().ljust(
        len(text) // 2 * 2 + 20
    ),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path, load):
    def from_content(content):
        path = tmp_path / "résumé of run [1] 'a'.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path)

    return from_content


@pytest.mark.parametrize(("written", "name"), [(b"caf\xe9", "café"), (b"caf\x81", "caf\ufffd")])
def test_a_name_that_is_not_utf_8_keeps_the_totals(read, written, name):
    file = read(torch_trace("NAME").encode().replace(b"NAME", written))

    assert totals(file.profile) == TOTALS
    assert file.rows("SELECT DISTINCT name FROM kernels") == [(name,)]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("format", TEXTS)
def test_a_file_as_people_save_it_gives_the_same_result(read, format, saved_as):
    file = read(SAVED_AS[saved_as](TEXTS[format]))

    assert totals(file.profile) == ((2, 3712, 0, 0) if format.startswith("ncu") else TOTALS)
    assert file.count("kernels WHERE name LIKE 'scale(float const%*, int)' AND stream = 7") == 2
    assert file.problems == {}


@pytest.mark.parametrize(("delimiter", "point"), [(",", "."), (";", ","), ("\t", ".")])
def test_a_csv_saved_again_by_a_spreadsheet(read, delimiter, point):
    saved = io.StringIO()
    for row in csv.reader(io.StringIO(NVPROF_CSV)):
        cells = [
            f"{float(cell):.10g}".replace(".", point) if re.fullmatch(r"[\d.]+", cell) else cell
            for cell in row
        ]
        csv.writer(saved, delimiter=delimiter).writerow(cells + [""] * (22 - len(cells)))
    file = read(saved.getvalue())

    assert totals(file.profile) == TOTALS
    assert file.rows("SELECT start_ns, grid_x, correlation FROM kernels ORDER BY ALL") == [
        (100_500_100, 4096, 6),
        (1_100_750_000, 40, 7),
    ]


def test_a_row_that_cannot_be_read_is_named_with_its_line(read):
    file = read(NVPROF_CSV.replace("2.016000", '"2,016"'))

    assert "line 7: '2,016' could have a decimal comma" in file.problems["skipped"]["message"]


def test_each_run_in_a_log_is_a_process(read):
    file = read(NVPROF_TEXT + "more output\n" + NVPROF_TEXT.replace("77", "78"))

    assert file.rows("SELECT pid, command FROM processes ORDER BY ALL") == [
        (77, "./app 2"),
        (78, "./app 2"),
    ]
    assert file.count("kernels") == 4


def test_torch_times_are_exact_beyond_a_floats_precision(read):
    file = read(torch_trace())

    assert file.rows("SELECT start_ns FROM kernels ORDER BY ALL") == [(22_988,), (30_001,)]
    assert file.profile.manifest.origin_unix_ns == 1712195495505560_000
    assert file.rows("SELECT name, kind FROM ranges") == [("aten::mul", "operator")]
    assert file.value("SELECT rank FROM processes") == 3


def test_a_2021_trace_that_is_a_bare_array(read):
    event = (
        '{"ph": "X", "cat": "Kernel", "name": "k", "pid": 1, "tid": "stream 9", "ts": 5, "dur": 0}'
    )
    file = read(f"[{event},\n{event}]")

    assert file.rows("SELECT device, stream, end_ns - start_ns FROM kernels") == [(1, 9, 0)] * 2


@pytest.mark.parametrize(
    ("bad", "name"),
    [
        (rb"C:\Users\x.py", r"C:\Users\x.py"),
        (rb"ends with\ "[:-1], "ends with\\"),
        (b'say "hi", twice', 'say "hi", twice'),
        (b'one " quote', 'one " quote'),
        (b"two\nlines", "two\nlines"),
    ],
)
def test_a_bad_backslash_quote_or_byte_in_a_name_keeps_the_totals(read, bad, name):
    file = read(torch_trace("NAME").encode().replace(b"NAME", bad))

    assert totals(file.profile) == TOTALS
    assert file.rows("SELECT DISTINCT name FROM kernels") == [(name,)]
    assert "2 records" in file.notes["repaired"]["message"]
    assert file.problems == {}


@pytest.mark.parametrize("block_bytes", [40, 97, 333])
def test_where_the_blocks_are_cut_makes_no_difference(read, monkeypatch, block_bytes):
    monkeypatch.setattr(text_source, "_BLOCK_BYTES", block_bytes)
    file = read(torch_trace('a}, {"name": b'))

    assert totals(file.profile) == TOTALS
    assert (file.count("ranges"), file.problems, file.notes) == (1, {}, {})
    assert file.value("SELECT rank FROM processes") == 3


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_off_trace_yields_what_it_has_marked_incomplete(read, compress):
    text = torch_trace().encode()
    file = read(gzip.compress(text, 0)[:-120] if compress else text[:-120])

    assert totals(file.profile) == (1, 2016, 1, 40_000)
    assert list(file.problems) == ["cut_off"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ('<?xml version="1.0"?>\n<session version="2"/>', "Visual Profiler session"),
        (
            "==1== Profiling result:\n Type  Time(%)  Time  Calls  Name\n",
            "summary.*--print-gpu-trace",
        ),
        ("NVIDIA Tegra Profiler Report 1", "nsys export --type sqlite"),
        ("SQLite format 3\0 and then nothing", "too damaged"),
        ("hello", "not a profile that gputime reads"),
        (
            torch_trace(more=['{"ph": "X", "args": {"grid": ' + "[" * 10**5 + "]" * 10**5 + "}}"]),
            "nests",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named_with_a_way_forward(read, monkeypatch, content, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(GputimeError, match=message):
        _ = read(content).profile


def test_an_oversized_event_and_a_gzip_bomb_are_refused(read, monkeypatch):
    monkeypatch.setattr(json_events, "MAX_EVENT_BYTES", 1000)
    with pytest.raises(GputimeError, match="which is the limit"):
        _ = read(torch_trace(more=[torch_event("cpu_op", "x" * 10**7, 1, 1)])).profile

    monkeypatch.undo()
    monkeypatch.setattr(text_source, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
    with pytest.raises(GputimeError, match="300 times its size"):
        _ = read(gzip.compress(b'{"traceEvents": [' + b" " * 10**7)).profile


def test_an_installed_nsys_converts_its_own_reports(read, tmp_path, monkeypatch):
    nsys = tmp_path / "nsys"
    nsys.write_text('#!/bin/sh\necho "$1 failed: too new" >&2; exit 1')
    nsys.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(GputimeError, match="export failed: too new"):
        _ = read("NVIDIA Tegra Profiler Report 1").profile


def test_several_files_become_ranks_and_other_files_are_named(tmp_path, load):
    for name in ("worker10.csv", "worker2.csv"):
        (tmp_path / name).write_text(NVPROF_CSV.replace("77", name[6:-4]))
    (tmp_path / "README").write_text("notes")
    job = load(tmp_path)

    assert job.rows("SELECT rank, pid FROM processes ORDER BY ALL") == [(0, 2), (1, 10)]
    assert "README" in job.notes["files_passed_over"]["message"]


def test_a_csv_that_is_cut_off_inside_a_row_is_incomplete_without_that_row(read):
    file = read(NVPROF_CSV[:-15])

    assert (file.count("kernels"), list(file.problems)) == (1, ["skipped"])
