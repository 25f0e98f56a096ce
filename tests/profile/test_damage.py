"""Damage costs only itself, and a stranger's profile can do no harm."""

import json
import random
import shutil
import zipfile
import zlib
from contextlib import ExitStack

import pytest

from gputime.errors import GputimeError
from gputime.recording.raw_log import Segment
from tests.building import DOUBLE
from tests.fuzzing import fuzz_log
from tests.profiles import call, kernel
from tests.running import Recorder, clean_environment, gputime

BATCHES = """
    import os, time, nvtx, double_cuda as cuda
    for batch in range(3):
        with nvtx.annotate("batch"):
            cuda.launch_many(10, f"batch_{batch}")
        time.sleep(0.35)
    os.kill(os.getppid(), 9)  # the launcher, so that the log stays a log
"""


@pytest.fixture(scope="module")
def logged(double, tmp_path_factory):
    variables = clean_environment(LD_LIBRARY_PATH=double, PYTHONPATH=DOUBLE / "site-packages")
    with ExitStack() as resources:
        recorder = Recorder(
            tmp_path_factory.mktemp("log"), variables, ("--cupti", double), resources
        )
        return recorder.python(BATCHES, status=-9).path


@pytest.fixture
def log(logged, tmp_path):
    return next(shutil.copytree(logged, tmp_path / "copy.gputime").glob("*-*-*/*.log"))


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


def test_a_flipped_bit_in_a_log_costs_its_chunk_only(log, load):
    flip(log, log.read_bytes().index(b"batch_1"))
    damaged = load(log.parents[1])

    assert damaged.rows("SELECT name, count(*) FROM kernels GROUP BY ALL ORDER BY ALL") == [
        ("batch_0", 10),
        ("batch_2", 10),
    ]
    assert "1 chunk of a log" in damaged.problems["damaged"]["message"]


def test_a_damaged_header_costs_nothing(log, load):
    flip(log, 100)

    assert load(log.parents[1]).count("kernels") == 30


def test_a_log_cut_anywhere_is_never_taken_for_ended(log):
    data = log.read_bytes()

    assert Segment(data).records("status")["ended"].tolist()[-1] == 1
    for length in random.Random(0).sample(range(len(data) // 2, len(data)), 200):
        status = Segment(data[:length]).records("status")
        assert not status or not status["ended"].any()


def test_a_mutated_log_gives_a_report_or_a_clear_refusal(log):
    assert fuzz_log(log, rounds=30, seed=0) >= 20


def test_a_damaged_parquet_file_costs_only_itself(make, load):
    path = make([kernel(0, 10), call(0, 1, "cudaFree")], [kernel(0, 20)]).path
    flip(min(path.rglob("kernels.parquet")), 40)
    damaged = load(path)

    assert (damaged.value("SELECT sum(end_ns) FROM kernels"), damaged.count("calls")) == (20, 1)
    assert "kernels.parquet (1 row) of pid 100" in damaged.problems["damaged"]["message"]
    assert "Damaged" in gputime("query", path, "FROM kernels").stderr


def test_a_missing_process_folder_is_noticed(record, load):
    path = record.python("import double_cuda as cuda; cuda.launch()").path
    shutil.rmtree(next(path.glob("*-*-*/")))

    assert "the folders of 1 process" in load(path).problems["damaged"]["message"]


@pytest.mark.parametrize("how", ["link", "path"])
def test_a_profile_cannot_point_at_a_file_outside_it(make, load, how):
    private = next(make([kernel(0, 1, "private")]).path.rglob("kernels.parquet"))
    path = make([kernel(0, 1)]).path
    stored = next(path.rglob("kernels.parquet"))
    index = json.loads((stored.parent / "part.json").read_text())
    index["files"][0]["crc32"] = zlib.crc32(private.read_bytes())
    if how == "link":
        stored.unlink()
        stored.symlink_to(private)
    else:
        index["files"][0]["name"] = str(private)
    (stored.parent / "part.json").write_text(json.dumps(index))

    assert load(path).count("kernels") == 0
    assert "damaged" in load(path).problems


def test_a_file_that_passes_its_checksum_and_is_no_parquet_gets_one_message(make):
    path = make([kernel(0, 1)]).path
    stored = next(path.rglob("kernels.parquet"))
    index = json.loads((stored.parent / "part.json").read_text())
    stored.write_bytes(b"nonsense" * 10)
    index["files"][0]["crc32"] = zlib.crc32(stored.read_bytes())
    (stored.parent / "part.json").write_text(json.dumps(index))
    result = gputime("report", path)

    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


def test_a_zip_writes_nothing_outside_its_folder(make, load, tmp_path):
    folder = make([kernel(0, 1)]).path
    archive = tmp_path / shutil.make_archive(tmp_path / "sent", "zip", folder)
    with zipfile.ZipFile(archive, "a") as file:
        for name in (f"{tmp_path}/escaped", f"{'../' * 12}{tmp_path}/escaped"):
            file.writestr(zipfile.ZipInfo(name), "x")

    assert load(archive).count("kernels") == 1
    assert not (tmp_path / "escaped").exists()


def test_a_zip_bomb_is_refused(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("manifest.json", bytes(100 << 20))

    with pytest.raises(GputimeError, match="200 times the zip's size"):
        _ = load(tmp_path / "bomb.zip").profile
