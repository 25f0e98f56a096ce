"""One small run on the test double, as each format version stored it. These files never change."""

from pathlib import Path

import pytest

from gputime.profile.metadata import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")


def test_the_current_version_has_a_fixture():
    assert (STORED / f"profile-{FORMAT_VERSION}.zip").exists()


@pytest.mark.parametrize("path", sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def test_it_opens_whole(load, path):
    run = load(path)

    assert run.problems == {}
    assert run.rows("SELECT name, end_ns - start_ns, grid_x FROM kernels ORDER BY start_ns") == [
        ("scale(float*)", 1000 * blocks, blocks) for blocks in (1, 2, 3)
    ]
    assert run.rows("SELECT bytes, direction, source_memory FROM copies") == [
        (4096, "HtoD", "pageable")
    ]
    assert (run.value("SELECT faults FROM page_faults"), run.report["memory"][0]["peak_bytes"]) == (
        3,
        8192,
    )
    assert run.value("SELECT sum(value) FROM metrics WHERE name = 'dram_read_bytes'") == 6 * 256
    assert [(each["name"], each["gpu_ns"]) for each in run.report["ranges"]] == [("step", 6700)]
    assert [(each["line"], each["total_ns"]) for each in run.report["source_lines"]][:2] == [
        (6, 6000),
        (4, 500),
    ]
