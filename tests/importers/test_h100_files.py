"""Files that ncu, nsys and JAX wrote on an H100, against the totals that those tools give."""

from pathlib import Path

import pytest

from tests.running import flat, gputime

FOLDER = Path(__file__).parent / "from_an_h100"
KERNELS = (
    "SELECT count(*), sum(end_ns - start_ns) AS ns FROM kernels GROUP BY name ORDER BY ns DESC"
)


@pytest.mark.parametrize(
    ("name", "strided_ns"), [("ncu.txt", 278_270), ("ncu.csv", 278_940), ("ncu-raw.csv", 278_940)]
)
def test_ncu(load, name, strided_ns):
    file = load(FOLDER / name)

    columns, strided = file.rows(KERNELS)
    assert columns == (1, pytest.approx(4.14e6, abs=5000))
    assert strided == (2, pytest.approx(strided_ns, abs=10))
    assert file.problems == {}


def test_ncus_summary_is_refused_by_name():
    result = gputime("report", FOLDER / "ncu-summary.txt")

    assert result.returncode and "without `--print-summary`" in flat(result.stderr)


def test_nsys_stats(load):
    kernels = load(FOLDER / "nsys-stats.csv").rows(KERNELS)

    assert kernels == [(100, 15_214_624), (100, 9_141_147), (50, 4_681_889)]


def test_jax_has_its_steps_and_says_why_a_graph_has_no_layers(load):
    file = load(FOLDER / "flax.trace.json.gz")

    assert file.rows("SELECT count(*), sum(end_ns - start_ns) FROM kernels") == [
        (624, 1_017_671_860)
    ]
    assert (file.count("steps"), file.count("origins WHERE layer NOT NULL")) == (12, 0)
    assert "Step: 96.7 ms (11 steady steps, " in "\n".join(file.lines())
    assert "unnamed_graphs" in file.notes
