import json
import shutil

import duckdb
import pytest

from gputime import open as open_in_python
from gputime.errors import GputimeError
from tests.profiles import kernel, write_profile
from tests.running import gputime


def test_json_is_a_list_of_row_objects(make):
    path = make([kernel(0, 10), kernel(5, 25)]).path
    result = gputime(
        "query",
        path,
        "SELECT name, sum(end_ns - start_ns) AS ns, 1.5 AS x FROM kernels GROUP BY name",
        "--format",
        "json",
    )

    assert json.loads(result.stdout) == [{"name": "k", "ns": 30, "x": 1.5}]


def test_tables_can_be_listed_and_an_empty_one_still_has_its_columns(make):
    profile = make([kernel(0, 10)]).profile

    assert {"kernels", "copies", "memsets", "calls", "ranges"} <= {
        name for (name,) in profile.query("SHOW TABLES").rows
    }
    assert profile.query("SELECT process, name, bytes FROM copies").columns == [
        "process",
        "name",
        "bytes",
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO '{part}'",
        "SELECT 1; COPY (SELECT 1) TO '{part}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{part}'",
        "FROM read_text('{other}')",
        "FROM glob('{other}')",
        "SET enable_external_access = true",
        "INSTALL httpfs",
        "SELECT nonsense FROM kernels",
        "SELECT error('midway') FROM kernels",
        "",
    ],
)
def test_a_query_reads_the_profile_and_nothing_else(make, tmp_path, sql):
    made = make([kernel(0, 10)])
    part = next(made.path.rglob("kernels.parquet"))
    before = part.read_bytes()
    (tmp_path / "other.txt").write_text("private")

    with pytest.raises(GputimeError):
        list(made.profile.query(sql.format(part=part, other=tmp_path / "other.txt")).rows)
    assert part.read_bytes() == before


@pytest.mark.parametrize("ending", ["", ";", "; -- why; not", " -- why", "; /* a */ ;\n"])
def test_a_table_has_its_length_however_its_query_ends(make, ending):
    path = make([kernel(0, 1, "é;é"), kernel(1, 2, "é;é"), kernel(2, 3)]).path
    with open_in_python(path) as profile:
        table = profile.sql(f"SELECT start_ns FROM kernels WHERE name = 'é;é'{ending}")

        assert (len(table), list(table)) == (2, [{"start_ns": 0}, {"start_ns": 1}])


@pytest.mark.parametrize("name", ["run[1].gputime", "run*.gputime", "it's a=b é?.gputime"])
def test_a_name_is_never_taken_for_a_pattern(tmp_path, load, name):
    write_profile(tmp_path / "run1.gputime", [kernel(0, 1, "wrong")])
    write_profile(tmp_path / name, [kernel(0, 1, "right")])

    assert load(tmp_path / name).rows("SELECT name FROM kernels") == [("right",)]


def test_a_zip_opens_and_any_parquet_reader_reads_the_parts(make, load, tmp_path):
    folder = make([kernel(3, 10)]).path
    archive = shutil.make_archive(tmp_path / "sent", "zip", folder.parent, folder.name)

    assert load(tmp_path / archive).count("kernels") == 1
    assert duckdb.sql(f"SELECT name, start_ns FROM '{folder}/*/*/kernels.parquet'").fetchall() == [
        ("k", 3)
    ]


def test_a_newer_format_is_refused_with_the_fix(make):
    manifest = make([]).path / "manifest.json"
    manifest.write_text(json.dumps({"format_version": 99, "job": {"of": "another shape"}}))
    result = gputime("report", manifest.parent)

    assert result.returncode == 2
    assert "format version 99" in result.stderr
    assert "Upgrade" in result.stderr


@pytest.mark.parametrize("program", ["/opt/lab/train", "C:\\lab\\train", "train"])
def test_a_process_is_named_without_its_folder_on_any_system(make, program):
    assert make([kernel(0, 10)], command=[program]).value("SELECT name FROM processes") == "train"
