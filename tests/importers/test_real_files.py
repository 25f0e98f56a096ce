"""Files that other people recorded, against their known totals and their own tools."""

import csv
import hashlib
import io
import shutil
import subprocess

import pytest

from gputime.cuda.calls import plain_name
from gputime.errors import GputimeError
from gputime.symbols.spelling import common_spelling
from tests.profiles import EXPECTED, SHARED, needs_shared, totals
from tests.running import gputime

pytestmark = needs_shared


def tool(name):
    return shutil.which(name) or pytest.skip(f"no {name} on PATH")


def files_with_kernels(folder):
    return [
        name for name, each in EXPECTED.items() if name.startswith(folder) and each["kernel_count"]
    ]


def by_column(profile, table, name):
    rows = profile.rows(
        f"SELECT {name}, count(*), sum(end_ns - start_ns) FROM {table} GROUP BY ALL"
    )
    return {name: (count, total) for name, count, total in rows}


@pytest.mark.parametrize("name", EXPECTED)
def test_totals_are_exact_the_report_fits_and_the_file_is_untouched(load, name):
    expected, path = EXPECTED[name], SHARED / name
    before = hashlib.sha256(path.read_bytes()).digest(), sorted(path.parent.iterdir())
    file = load(path)

    keys = ("kernel_count", "kernel_total_ns", "memcpy_count", "memcpy_bytes")
    assert totals(file.profile) == tuple(expected[key] for key in keys)
    if top := expected["top_kernel"]:
        column = "symbol" if top["name"].startswith("_Z") else "name"
        assert by_column(file.profile, "kernels", column)[top["name"]] == (
            top["calls"],
            top["total_ns"],
        )
    for account in file.report["accounting"]:
        assert sum(account["parts"].values()) == account["wall_ns"]
        assert min(account["parts"].values()) >= 0
    for width in (80, 100):
        lines = file.lines(width)
        assert len(lines) <= 45
        assert max(map(len, lines)) <= width
    assert (hashlib.sha256(path.read_bytes()).digest(), sorted(path.parent.iterdir())) == before


def test_four_launches_with_no_kernel_records_are_reported_as_that(load):
    log = load(SHARED / "cupti-log/launches-without-kernels.txt")

    assert [each["message"] for each in log.problems.values()] == [
        "4 of 4 launches have no kernel record."
    ]


def test_a_folder_opens_as_the_ranks_of_one_job(load):
    job = load(SHARED / "kineto/multirank")

    assert job.rows("""
        SELECT rank, count(*) FROM kernels JOIN processes USING (process) GROUP BY ALL ORDER BY ALL
    """) == [(0, 1154), (1, 1104)]


def test_an_old_nvprof_csv(load):
    log = load(SHARED / "nvprof-log/gpu-trace-old.csv")

    assert totals(log.profile) == (2, 2016 + 1696, 6, 6 * 40_000)


def test_a_visual_profiler_session_is_named(load):
    with pytest.raises(GputimeError, match=r"Visual Profiler session.*nvprof -o"):
        _ = load(SHARED / "not-profiles/visual-profiler-session-xml.nvvp").profile


@pytest.mark.parametrize(
    "name", ["nsys-sqlite/2024.5-cloverleaf.sqlite", "nvprof-db/v12-pyprof-nvtx.sql"]
)
def test_a_cut_off_database_is_incomplete_or_refused(tmp_path, name):
    whole = (SHARED / name).read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) * 3 // 4])
    result = gputime("report", tmp_path / "cut")

    assert "cut off or damaged" in result.stdout or "too damaged" in result.stderr


@pytest.mark.parametrize("name", files_with_kernels("nvprof-db"))
def test_kernels_and_calls_agree_with_nvprof(load, name):
    command = [tool("nvprof"), "-i", SHARED / name, "--csv", "-u", "ns", "--demangling", "off"]
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    rows = list(csv.reader(io.StringIO(printed.partition("NVTX result")[0])))
    profile = load(SHARED / name).profile

    for kind, table, column in (
        ("GPU activities", "kernels", "symbol"),
        ("API calls", "calls", "name"),
    ):
        theirs = {
            row[7]: (int(row[3]), float(row[2]))
            for row in rows
            if row[:1] == [kind] and row[7][0] != "["
        }
        ours = by_column(profile, table, column)
        assert ours.keys() == theirs.keys()
        for key, (count, total) in ours.items():  # it prints five digits of a long time
            assert theirs[key] == (count, pytest.approx(total, rel=1e-4))


@pytest.mark.parametrize("options", [[], ["--csv", "-u", "ns"], ["--print-api-trace"]])
@pytest.mark.parametrize("name", files_with_kernels("nvprof-db"))
def test_what_nvprof_prints_of_a_database_reads_like_the_database(load, tmp_path, name, options):
    with (tmp_path / "log").open("w") as log:
        subprocess.run(
            [tool("nvprof"), "-i", SHARED / name, "--print-gpu-trace", *options], stderr=log
        )
    printed, stored = load(tmp_path / "log"), load(SHARED / name)

    assert totals(printed.profile) == pytest.approx(totals(stored.profile), rel=1e-3)
    assert printed.problems == {}
    devices = "SELECT count(DISTINCT device) FROM gpu_work"
    assert printed.value(devices) == stored.value(devices)


@pytest.mark.parametrize("name", files_with_kernels("nsys-sqlite"))
def test_kernels_and_calls_agree_with_nsys_stats(load, tmp_path, name):
    copied = shutil.copyfile(SHARED / name, tmp_path / "copy.sqlite")
    file = load(SHARED / name)

    for report, table, spelling in (
        ("cuda_gpu_kern_sum", "kernels", common_spelling),
        ("cuda_api_sum", "calls", plain_name),
    ):
        command = [tool("nsys"), "stats", "-q", "-f", "csv", "-r", report, copied]
        lines = subprocess.run(
            command, capture_output=True, text=True, check=True
        ).stdout.splitlines()
        theirs = {
            spelling(row[-1]): (int(row[2]), int(row[1]))
            for row in csv.reader(lines)
            if row and row[0][:1].isdigit()
        }
        ours = {spelling(key): each for key, each in by_column(file.profile, table, "name").items()}
        if table == "calls" and "doubled_calls" in file.notes:
            assert ours.keys() == theirs.keys()
            assert all(theirs[key][0] in (count, 2 * count) for key, (count, _) in ours.items())
        else:
            assert ours == theirs


@needs_shared
def test_migrations_agree_with_nsys_stats(load, tmp_path):
    source = SHARED / "nsys-sqlite/2023.4-unified-memory.sqlite"
    copied = shutil.copyfile(source, tmp_path / "copy.sqlite")
    file = load(source)

    for report, unit, ours in (
        ("cuda_gpu_mem_time_sum", "csv", "total_ns"),
        ("cuda_gpu_mem_size_sum", "csv:mem=B", "bytes"),
    ):
        command = [tool("nsys"), "stats", "-q", "-f", unit, "-r", report, copied]
        rows = list(
            csv.DictReader(subprocess.check_output(command, text=True).strip().splitlines())
        )
        assert len(rows) == 2
        for row, direction in zip(rows, ("HtoD", "DtoH"), strict=True):
            own = [
                each
                for each in file.report["unified_memory"]["migrations"]
                if each["direction"] == direction
            ]
            total = next(value for key, value in row.items() if key.startswith("Total"))
            assert sum(each[ours] for each in own) == float(total)
            assert sum(each["count"] for each in own) == int(row["Count"])
    assert "no_page_faults" in file.notes
