"""The page's panels, whose numbers must be those of the JSON report."""

import json

import pytest

from benchmarks.generated import write_job
from benchmarks.parallel_job import Job, write_parallel_job
from gputime.units import format_bytes, format_share, format_time
from tests.browser import FIREFOX, firefox, served, settle
from tests.profiles import MS, RECORDINGS, SHARED, call, kernel, needs_shared, span
from tests.running import flat, gputime, line_of, wait_for
from tests.viewer.pages import (
    DEMO,
    details,
    figures,
    in_address,
    open_tab,
    rows,
    watch_drawing,
    x_of,
)  # fmt: skip

HOSTILE = "</script><img src=x onerror=console.error(1)>"
TRAINING = RECORDINGS / "llama_train.zip"
REAL = [
    "kineto/h100-bert-small.json.gz",
    "nsys-sqlite/2026.2-2gpu-nccl-nvtx.sqlite",
    "nsys-sqlite/2023.4-unified-memory.sqlite",
    "nvprof-db/v16-nccl-multigpu.nvvp",
]


@pytest.mark.parametrize(
    "path", [DEMO, *(pytest.param(SHARED / each, marks=needs_shared) for each in REAL)]
)
def test_the_numbers_are_the_json_reports(view, load, path):
    page, report = view(path, address="tab=Kernels"), load(path).report

    shown = figures(page)
    kernels = [each for each in report["gpu"] if each["kind"] == "kernel"]
    assert len(shown) == len(kernels)
    for each in kernels:
        times = [format_time(each[f"{key}_ns"]) for key in ("mean", "median", "min", "max")]
        assert shown[each["name"]][-7:] == [
            format_share(each["share"]), format_time(each["total_ns"]), f"{each['calls']:,}", *times,
        ]  # fmt: skip
    for each in report["step"]["gpu"] if report["step"] else ():
        assert shown.get(each["name"], [format_time(each["ns"])])[0] == format_time(each["ns"])
    assert all(each["message"] in page.text_content("#findings") for each in report["findings"])
    for tab in page.query_selector_all("[role=tab]"):
        tab.click()
        settle(page)
        assert page.locator("#panel :is(td, .flame)").count()


@needs_shared
def test_a_servers_trace_opens_on_its_own_work_and_on_its_kernels(view):
    """Its first 463 ms wait for earlier work, and the kernels of its graph have no layer."""
    page = view(SHARED / "serving/sglang-decode.json.gz")

    assert " ms from 46" in page.inner_text("body")
    assert page.inner_text("[role=tab][aria-selected=true]") == "Kernels"


def test_it_opens_on_a_typical_step_and_a_bar_leads_to_another(view, load):
    page, run = view(TRAINING), load(TRAINING)
    drawn = watch_drawing(page)

    assert f"{format_time(run.report['step']['median_ns'])}, steady" in page.inner_text("#steps")
    assert {"forward", "backward", "LlamaForCausalLM"} <= drawn()["texts"].keys()
    assert page.locator("#steps g").count() == run.count("steps")
    page.click("#steps g:has(.warm_up)")
    start_ns, end_ns = run.rows("SELECT start_ns, end_ns FROM steps WHERE step = 0")[0]
    assert in_address(page, "view") == pytest.approx(
        [start_ns, end_ns], abs=(end_ns - start_ns) / 20
    )
    assert "Step 0" in drawn()["texts"]


def test_a_layer_has_the_reports_time_and_filters_the_kernels_and_the_timeline(view, load):
    page, run = view(TRAINING), load(TRAINING)
    drawn = watch_drawing(page)
    expected = next(
        each for each in run.report["breakdown"]["rows"] if each["name"].endswith("mlp")
    )

    (shown,) = (cells for name, cells in figures(page).items() if name.endswith("(LlamaMLP)"))
    assert [shown[0], *shown[2:4]] == [
        format_time(expected[f"{key}_ns"]) for key in ("gpu", "forward", "backward")
    ]
    assert drawn()["dimmed"] == []
    page.click("#panel tr:has-text('LlamaMLP')")
    # Four blocks, forward and backward, leave at least nine stretches dimmed, on two lanes.
    assert len(drawn()["dimmed"]) >= 2 * 9
    open_tab(page, "Kernels")
    filtered = gputime("report", TRAINING, "--layer", "mlp", "--format", "json").stdout
    assert {name: cells[0] for name, cells in figures(page).items()} == {
        each["name"]: format_time(each["ns"])
        for each in json.loads(filtered)["step"]["gpu"]
        if each["bytes"] is None
    }
    page.click("#filter button")
    assert drawn()["dimmed"] == []


def test_an_idle_gap_shows_the_python_that_ran_in_it(view):
    page = view(RECORDINGS / "stall_decoding.zip")

    assert "Image.resize (PIL)" in watch_drawing(page)()["texts"]
    page.click(".finding")
    assert "Photos.__getitem__ stalls.py:36" in details(page)


def test_the_critical_path_can_be_lit(view, load):
    page = view(TRAINING)
    drawn = watch_drawing(page)

    page.click("#path")
    assert len(drawn()["dimmed"]) > 5
    step = int(page.inner_text("#steps .grow").split()[1].rstrip(":"))
    path = (
        load(TRAINING).with_options(critical_path=True, steps=(step, step)).report["critical_path"]
    )
    assert f"kernels {format_time(path['parts']['kernels'])}" in page.inner_text("#about-path")
    page.go_back()
    assert drawn()["dimmed"] == []
    assert page.is_hidden("#about-path")


def test_the_source_has_its_text_and_its_times_and_memory_has_its_lines(view, record):
    run = record.python(f"""
        import time, double_cuda as cuda
        cuda.allocate(4096, 5_000_000)  # kept
        cuda.allocate(1 << 30, 2_000_000)  # freed
        cuda.launch(ns=30_000_000)  # {HOSTILE}
        cuda.synchronize()
        cuda.free(1 << 30, 2_000_000)
        cuda.launch(ns=10_000_000)
        cuda.synchronize()
    """)
    program, (start_ns, end_ns) = (
        record.folder / "program.py",
        run.rows("SELECT min(start_ns), max(end_ns) FROM kernels")[0],
    )
    page = view(run.path, address=f"tab=Source&view={start_ns}_{end_ns}")

    assert figures(page)[f"{program}:{line_of(program, HOSTILE)}"][:2] == ["30.0 ms", "75.0%"]
    assert HOSTILE in page.inner_text("#panel")
    y = watch_drawing(page)()["texts"]["Device memory"]
    for ns, live in ((start_ns + 5 * MS, ["kept", "freed"]), (end_ns - 5 * MS, ["kept"])):
        page.click("canvas", position={"x": x_of(page, ns, (start_ns, end_ns)), "y": y})
        assert [name for name, *_ in rows(page, "#details")] == [
            f"program.py:{line_of(program, each)}" for each in live
        ]
    assert "5.00 MB in use" in details(page)

    program.write_text("changed\n" * 20)
    assert "changed\n" not in view(run.path, address="tab=Source").inner_text("#panel")


def test_names_stay_text(view, make):
    frames = [
        ("frames", {"stack": 2, "kind": "layer", "function": HOSTILE, "instance": 1}),
        (
            "frames",
            {"stack": 1, "parent": 2, "file": f"/app/{HOSTILE}", "line": 1, "function": HOSTILE},
        ),
    ]
    thread = ("threads", {"thread": 100, "name": HOSTILE})
    work = [span(0, 900, HOSTILE), call(1, 9, correlation=1, stack=1), kernel(10, 800, HOSTILE, 1)]
    page = view(make([*work, *frames, thread]).path)

    for tab in ("Layers", "Source", "Ranges", "Flame graph", "Kernels"):
        open_tab(page, tab)
        assert HOSTILE in page.inner_text("#panel")
    page.click("#panel tbody tr")
    assert details(page).count(HOSTILE) == 4
    assert page.locator("img").count() == 0


def test_a_part_with_no_data_takes_no_room(view, make):
    empty, bare = view(make([]).path), view(make([kernel(0, 10)]).path)

    assert "no kernels" in empty.inner_text("#overview")
    assert all(map(empty.is_hidden, ("#timeline", "#tables", "#steps", "#findings")))
    assert bare.locator("[role=tab]").all_inner_texts() == ["Kernels", "Flame graph"]
    assert all(map(bare.is_hidden, ("#steps", "#path")))


def test_a_job_names_its_straggler_and_compares_its_ranks(view, load, tmp_path):
    write_job(
        path := tmp_path / "job.gputime", ranks=4, steps=20, slow_rank=2, slow_part="backward"
    )
    page, ranks = view(path, address="tab=Ranks"), load(path).report["ranks"]

    assert "4 ranks: Rank 2 on node0 holds the others back" in page.text_content("#overview")
    parts, spread = ranks["times"][2]["parts"], ranks["kernels"][0]
    times = (parts["kernels"], parts["copies"], parts["idle"], parts["communication"])
    assert figures(page)["rank 2 on node0"][:4] == list(map(format_time, times))
    assert rows(page)[4][0] == spread["name"] == "backward"
    assert rows(page)[4][-2:] == [format_time(spread["max_ns"]), "2"]


def test_ranks_lie_side_by_side_with_their_waiting_whatever_their_clocks(view, load, tmp_path):
    write_parallel_job(path := tmp_path / "job.gputime", Job(2, stages=1, width=5, slow_ranks=(3,)))
    page = view(path, address="tab=Ranks")

    ends = page.eval_on_selector_all(
        ".side-by-side svg",
        "all => all.map(one => one.querySelector('g:last-child').getBoundingClientRect().right)",
    )
    assert len(ends) == 10 and max(ends) - min(ends) < 2
    waited = page.locator(".side-by-side .dim").all_inner_texts()
    assert [" ms" in each for each in waited] == [rank != 3 for rank in range(10)]
    open_tab(page, "Collectives")
    expected = load(path).report["collectives"][0]
    assert rows(page)[0] == [
        "all-reduce", format_time(expected["ns"]), f"{expected['count']:g}", format_bytes(expected["bytes"]), "5",
        f"{format_bytes(expected['bus_bytes_per_s'])}/s", "100.0%",
    ]  # fmt: skip


@pytest.mark.parametrize("is_served", [False, True])
def test_a_diff_has_the_commands_numbers_and_a_flame_graph_of_the_change(
    visit, resources, tmp_path, is_served
):
    runs = RECORDINGS / "planted_eager.zip", RECORDINGS / "planted_compiled.zip"
    expected = json.loads(gputime("diff", *runs, "--format", "json").stdout)
    gputime("view", *runs, "--diff", "-o", tmp_path / "diff.html")
    page = visit(
        resources.enter_context(served(*runs, "--diff"))
        if is_served
        else (tmp_path / "diff.html").as_uri()
    )

    assert (
        f"The step went from {format_time(expected['step']['old']['mean_ns'])}"
        in page.inner_text("#overview")
    )
    old, new = (format_time(expected["step"][side]["mean_ns"]) for side in ("old", "new"))
    assert page.inner_text(".flame button >> nth=0").endswith(f"({old} → {new})")
    open_tab(page, f"By {expected['by']}")
    assert [cells[1:] for cells in figures(page).values()] == [
        [format_time(each["old_ns"]), format_time(each["new_ns"])] for each in expected["parts"]
    ]


def test_a_diff_needs_two_profiles():
    result = gputime("view", DEMO, "--diff")

    assert (result.returncode, "needs two profiles" in flat(result.stderr)) == (2, True)


@pytest.mark.skipif(not FIREFOX, reason="no firefox on PATH")
def test_firefox_draws_the_timeline_and_fills_the_tabs(tmp_path):
    gputime("view", TRAINING, "-o", tmp_path / "page.html")

    with firefox(tmp_path) as browser:
        browser.navigate((tmp_path / "page.html").as_uri())
        wait_for(
            lambda: "LlamaAttention" in browser.execute_script("return document.body.innerText")
        )
        browser.execute_script("document.querySelector('.finding').click()")
        wait_for(lambda: "Zoom to it" in browser.execute_script("return document.body.innerText"))
        colours = browser.execute_script(
            """const canvas = document.querySelector("canvas");
               return new Set(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data).size"""
        )
        assert colours > 50
        assert browser.execute_script("return document.getElementById('error').hidden")
