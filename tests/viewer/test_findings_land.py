"""Clicks every finding of every real profile, and checks the place that the page goes to."""

import pytest

from gputime.frameworks.framework import KernelKind
from gputime.model.kernel_kinds import kernel_kind
from tests.kernel_flaws import FLAWS
from tests.profiles import EXPECTED, RECORDINGS, SHARED, call, kernel, needs_shared
from tests.viewer.pages import DEMO, details, in_address

PATHS = [
    DEMO,
    *sorted(RECORDINGS.glob("*.zip")),
    *(pytest.param(SHARED / name, marks=needs_shared) for name in EXPECTED),
]
PRODUCTS = {KernelKind.MATRIX_PRODUCT, KernelKind.CONVOLUTION}


def meets_its_condition(run, finding, process, start_ns, end_ns):
    own, evidence = f"process = {process}", finding["evidence"]
    exact = f"{own} AND start_ns = {start_ns} AND end_ns = {end_ns}"
    overlapping = f"{own} AND start_ns < {end_ns} AND end_ns > {start_ns}"
    on_its_gpu = f"{overlapping} AND coalesce(device = {finding['device'] or 0}, true)"
    names = run.rows(
        f"SELECT name FROM kernels WHERE {own} AND start_ns >= {start_ns} AND end_ns <= {end_ns}"
    )
    kinds = {kernel_kind(name) for (name,) in names}
    busy_ns = run.value(
        f"""SELECT coalesce(sum(least(end_ns, {end_ns}) - greatest(start_ns, {start_ns})), 0)
            FROM kernels WHERE {on_its_gpu}"""
    )
    checks = {
        "launch_bound": lambda: (
            not busy_ns and run.count(f"calls WHERE {overlapping} AND kind = 'launch'")
        ),
        "needless_sync": lambda: (
            not busy_ns and run.count(f"calls WHERE {overlapping} AND kind IN ('wait', 'copy')")
        ),
        "idle_gaps": lambda: not busy_ns and end_ns - start_ns >= 100_000,
        "compilation": lambda: 10 * busy_ns < end_ns - start_ns,
        "module_loading": lambda: 10 * busy_ns < end_ns - start_ns,
        "allocation_in_loop": lambda: run.count(f"calls WHERE {overlapping} AND kind = 'allocate'"),
        "failed_call": lambda: run.count(f"calls WHERE {exact} AND error NOT NULL"),
        "pageable_copies": lambda: run.count(
            f"copies WHERE {exact} AND 'pageable' IN (source_memory, destination_memory) AND bytes > 65536"
        ),
        "small_copies": lambda: run.count(f"copies WHERE {exact} AND bytes <= 65536"),
        "copies_not_overlapped": lambda: (
            run.count(f"copies WHERE {exact}") and 2 * busy_ns < end_ns - start_ns
        ),
        "small_grid": lambda: run.count(
            f"kernels WHERE {exact} AND grid_x * grid_y * grid_z = {evidence['blocks']}"
        ),
        "low_occupancy": lambda: names == [(evidence["kernel"],)],
        "page_faults": lambda: (
            run.count(f"page_faults WHERE {overlapping}")
            or run.count(f"copies WHERE {overlapping} AND cause NOT NULL")
        ),
        "no_tensor_cores": lambda: kinds & PRODUCTS,
        "unaligned_matmul": lambda: kinds & PRODUCTS,
        "layout_conversions": lambda: (
            kinds & {KernelKind.LAYOUT, KernelKind.CONVOLUTION, KernelKind.NORMALIZATION}
        ),
        "unfused_attention": lambda: names and KernelKind.ATTENTION not in kinds,
        "unfused_elementwise": lambda: names and not kinds & PRODUCTS,
    } | dict.fromkeys(FLAWS.values(), lambda: names == [(evidence["kernel"],)])
    return checks[finding["id"]]()


def follow_each(page, run):
    assert page.locator("button.finding").count() == len(run.report["findings"])
    for number, finding in enumerate(run.report["findings"]):
        page.click(f".finding >> nth={number}")
        place, (from_ns, to_ns) = in_address(page, "event"), in_address(page, "view")

        assert meets_its_condition(run, finding, *place), finding
        assert from_ns <= place[1] <= place[2] <= to_ns
        assert "Zoom to it" in details(page)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_each_finding_lands_on_an_example_of_itself(visit, serve, load, path):
    follow_each(visit(serve(path)), load(path))


def test_a_small_grid_lands_on_the_small_one_of_two_grids(view, make):
    rows = [("devices", {"device": 0, "multiprocessors": 100})]
    for id, (ms, blocks) in enumerate([(9, 4), (30, 5000), (9, 4)]):
        shape = {
            "grid_x": blocks,
            "grid_y": 1,
            "grid_z": 1,
            "block_x": 64,
            "block_y": 1,
            "block_z": 1,
        }
        start_ns = [0, 9, 39][id] * 10**6
        rows += [
            call(id, id + 1, correlation=id),
            kernel(start_ns + 9, start_ns + ms * 10**6, "k", id, **shape),
        ]
    run = make(rows)

    assert list(run.findings) == ["small_grid"]
    follow_each(view(run.path), run)
