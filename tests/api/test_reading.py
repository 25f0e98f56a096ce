import inspect
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

import gputime
from tests.profiles import kernel

ROOT = Path(__file__).parents[2]
SURFACE = {
    "open": "path more",
    "diff": "old new",
    "record": "path",
    "bench": "function runs warm_up cold_cache",
    "Profile": "allocations calls close collective_calls collectives copies devices failed_launches "
    "frames generated_lines gpu_work graphs "
    "green_contexts host_samples kernel_lines kernels memory_events memsets metrics openacc origins "
    "overheads page_faults past_steps past_work processes ranges report report_on samples sql steps streams "
    "submodules tensor_events tensors threads windows",
    "Table": "to_arrow to_pandas to_polars",
    "Benchmark": "iqr_ns kernels median_ns runs_ns",
    "KernelTime": "calls_per_run iqr_ns median_ns name",
    "Diff": "by change_ns change_percent findings kernels memory new old parts rose_above step why_null work",
    "Report": "accounting breakdown calls capture collectives counters critical_path findings "
    "gpu has_no_steps host kernel_lines last_seen memory "
    "openacc profile ranges ranks run samples selection source_lines step step_change "
    "tensor_memory "
    "unified_memory what_if why_null",
    "GputimeError": "",
}


def test_the_public_surface_is_pinned_typed_and_documented():
    def members(thing):
        if inspect.isfunction(thing):
            return list(inspect.signature(thing).parameters)
        return sorted(
            each for each in {*vars(thing), *inspect.get_annotations(thing)} if each[0] != "_"
        )

    assert {name: " ".join(members(getattr(gputime, name))) for name in gputime.__all__} == SURFACE
    assert all(
        f"`gputime.{name}" in (ROOT / "docs/python.md").read_text() for name in gputime.__all__
    )
    assert Path(gputime.__file__).with_name("py.typed").exists()


def test_importing_the_package_loads_nothing_heavy():
    code = "import gputime, sys; print({'duckdb', 'numpy'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_tables_convert_and_outlive_the_name_of_their_profile(make):
    path = make([kernel(0, 5, "<b>"), kernel(10, 30, "b")]).path
    table = gputime.open(str(path)).sql(
        "SELECT name, end_ns - start_ns AS ns FROM kernels ORDER BY ns;"
    )

    rows = [{"name": "<b>", "ns": 5}, {"name": "b", "ns": 20}]
    assert (list(table), len(table), table.columns) == (rows, 2, ["name", "ns"])
    assert table.to_pandas().to_dict("records") == table.to_polars().to_dicts() == rows
    assert table.to_arrow().to_pylist() == rows
    assert "&lt;b&gt;" in table._repr_html_()


def test_reports_diffs_and_errors(make):
    old, new = (make([kernel(0, ns)]).path for ns in (100, 150))

    with gputime.open(old) as profile:
        assert (profile.report.gpu[0].total_ns, len(profile.kernels)) == (100, 1)
        assert gputime.diff(profile, new).change_percent == 50
        assert "Capture complete." in str(profile)
        with pytest.raises(gputime.GputimeError, match="exactly one SELECT"):
            profile.sql("DROP VIEW kernels")
    with pytest.raises(gputime.GputimeError, match="closed"):
        profile.sql("FROM kernels")
    with pytest.raises(gputime.GputimeError, match="does not exist"):
        gputime.open(old / "absent")


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/explore.ipynb", 4)
    local = Config({"KernelManager": {"transport": "ipc", "ip": str(tmp_path / "k")}})
    NotebookClient(notebook, config=local, resources={"metadata": {"path": tmp_path}}).execute()

    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "<iframe" in shown and "pageable" in shown and "smooth" in shown


def test_every_table_of_the_manual_is_an_attribute():
    page = (ROOT / "docs/format.md").read_text().partition("\n## ")[2].partition("| Column |")[0]
    tables = {
        name
        for cell in re.findall(r"(?m)^\| (`.*?) \|", page)
        for name in re.findall(r"`(\w+)`", cell)
    }

    assert len(tables) > 25
    with gputime.open(ROOT / "tests/profile/stored/profile-1.zip") as profile:
        for table in tables:
            assert (
                len(getattr(profile, table))
                == next(iter(profile.sql(f"SELECT count(*) AS n FROM {table}")))["n"]
            )
