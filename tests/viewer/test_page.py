import re
from pathlib import Path

import pytest

import gputime as package
from benchmarks.generated import write_job
from gputime.units import format_share, format_time
from gputime.viewer import standalone
from tests.browser import CHROMIUM, LAPTOP, chromium, served, settle
from tests.profiles import SHARED, call, kernel, needs_shared, span
from tests.running import flat, gputime

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")
DEMO = Path(package.__file__).parent / "demo" / "recording.zip"
HOSTILE = "</script><img src=x onerror=console.error(1)>"
FIRST_LANE = {"x": 700, "y": 52}
REAL = [
    "kineto/h100-bert-small.json.gz",
    "nsys-sqlite/2026.2-2gpu-nccl-nvtx.sqlite",
    "nsys-sqlite/2023.4-unified-memory.sqlite",
    "nvprof-db/v16-nccl-multigpu.nvvp",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, resources):  # so that pages close before their servers
    """Fails on any console error, and on any request beyond the page's own server."""
    context, wrong = browser.new_context(viewport=LAPTOP), []

    def opened(url):
        page, home = context.new_page(), re.split(r"[?#]", url)[0]
        page.on("console", lambda message: wrong.append(message.text))
        page.on("pageerror", wrong.append)
        page.on(
            "request", lambda each: each.url.startswith((home, "data:")) or wrong.append(each.url)
        )
        page.goto(url)
        page.wait_for_selector("#overview h2")
        settle(page)
        return page

    yield opened
    context.close()
    assert wrong == []


@pytest.fixture(params=["file", "server"])
def view(request, visit, tmp_path, resources):
    def opened(path):
        if request.param == "server":
            return visit(resources.enter_context(served(path)))
        assert gputime("view", path, "-o", tmp_path / "page.html").returncode == 0
        return visit((tmp_path / "page.html").as_uri())

    return opened


def rows(page):
    return page.eval_on_selector_all(
        "#panel tbody tr", "rows => rows.map(r => [r.cells[0].title, ...[...r.cells].slice(1).map(c => c.textContent)])"
    )  # fmt: skip


def details(page, words):
    page.wait_for_selector(f"#details:has-text('{words}')")
    settle(page)
    return flat(page.inner_text("#details"))


def window(page):
    settle(page)
    return page.inner_text("#window")


@pytest.mark.parametrize(
    "path", [DEMO, *(pytest.param(SHARED / each, marks=needs_shared) for each in REAL)]
)
def test_the_numbers_are_the_json_reports(view, load, path):
    page, report = view(path), load(path).report

    shown = {name: cells for name, *cells in rows(page)}
    kernels = [each for each in report["gpu"] if each["kind"] == "kernel"]
    assert len(shown) == len(kernels)
    for each in kernels:
        times = [format_time(each[f"{key}_ns"]) for key in ("mean", "median", "min", "max")]
        assert shown[each["name"]] == [
            format_share(each["share"]),
            format_time(each["total_ns"]),
            f"{each['calls']:,}",
            *times,
        ]
    for part in ("kernels", "copies"):
        ns = report["accounting"][0]["parts"][part]
        assert not ns or f"{part} {format_time(ns)}" in page.inner_text("#overview")
    assert all(each["message"] in page.inner_text("#findings") for each in report["findings"])
    for tab in page.query_selector_all("[role=tab]"):
        tab.click()
        page.wait_for_selector("#panel :is(td, .flame)")


def test_a_finding_leads_to_its_kernel_and_a_click_to_its_source_line(view):
    page = view(DEMO)

    page.click(".finding:has-text('clamp')")
    assert "Grid 8 × 1 × 1" in details(page, "demo.py:36")
    width = page.locator("canvas").bounding_box()["width"]
    page.keyboard.press("Escape")
    settle(page)
    assert page.is_hidden("#details")
    page.hover("canvas", position=FIRST_LANE | {"x": width * 0.75})
    page.wait_for_selector("#tip:has-text('Registers')")
    page.click("canvas", position=FIRST_LANE | {"x": width * 0.75})
    assert "Launched by cuLaunchKernel" in details(page, "clamp")


def test_zooming_panning_and_the_address(view, visit):
    page = view(DEMO)
    seen = [window(page)]

    page.hover("canvas", position=FIRST_LANE)
    for act in (
        lambda: page.mouse.wheel(0, -900),
        *(lambda k=k: page.keyboard.press(k) for k in "wdsaa"),
    ):
        act()
        page.wait_for_selector(f"#window:not(:text-is('{seen[-1]}'))")
        seen.append(window(page))
    page.mouse.down()
    page.mouse.move(400, page.locator("canvas").bounding_box()["y"] + 52)
    page.mouse.up()
    assert window(page) not in seen
    page.fill("#search", "CLAM")
    while "search=CLAM" not in page.url:
        page.wait_for_timeout(50)

    again = visit(page.url)
    assert window(again) == window(page)
    assert [name for name, *_ in rows(again)] == ["clamp"]
    again.keyboard.press("0")
    assert window(again) == seen[0]


def test_the_keyboard_sorts_jumps_steps_and_sums_up(view):
    page = view(DEMO)

    page.keyboard.press("m")
    assert "smooth 600 28.5 ms" in details(page, "GPU work: 660")
    page.press("th:has-text('Count') button", "Enter")
    assert [name for name, *_ in rows(page)] == ["smooth", "clamp"]
    page.press("#panel tr:has-text('clamp')", "Enter")
    details(page, "demo.py:36")
    page.keyboard.press("ArrowRight")
    assert "memcpy DtoH" in details(page, "demo.py:37")
    assert page.locator(".histogram rect").count() == 30


def test_names_stay_text(view, make):
    frame = ("frames", {"stack": 1, "file": f"/app/{HOSTILE}", "line": 1, "function": HOSTILE})
    thread = ("threads", {"thread": 100, "name": HOSTILE})
    work = [span(0, 900, HOSTILE), call(1, 9, correlation=1, stack=1), kernel(10, 800, HOSTILE, 1)]
    page = view(make([*work, frame, thread]).path)

    page.click("#panel tbody tr")
    assert details(page, "Source").count(HOSTILE) == 3
    page.click("[role=tab]:text('Flame graph')")
    page.wait_for_selector(".flame")
    assert HOSTILE in page.inner_text("#panel")
    assert page.locator("img").count() == 0


def test_an_empty_profile_says_so(view, make):
    page = view(make([]).path)

    assert "no kernels" in page.inner_text("#overview")
    assert page.is_hidden("#timeline") and page.is_hidden("#tables")


def test_counters_have_a_roofline(view, record):
    source = "import double_cuda as c; c.launch('stream'); c.launch('math'); c.synchronize()"
    page = view(record.python(source, "--metrics", "roofline", env={"DOUBLE_COUNTERS": "1"}).path)

    page.click("[role=tab]:text('Roofline')")
    assert page.locator("svg .memory").count() == page.locator("svg .compute").count() == 1


def test_a_job_names_its_straggler_and_compares_its_ranks(view, load, tmp_path):
    write_job(
        path := tmp_path / "job.gputime", ranks=4, steps=20, slow_rank=2, slow_part="backward"
    )
    page, ranks = view(path), load(path).report["ranks"]

    assert "4 ranks: Rank 2 on node0 holds the others back" in page.inner_text("#overview")
    page.click("[role=tab]:text('Ranks')")
    shown = {name: cells for name, *cells in rows(page)}
    parts, spread = ranks["times"][2]["parts"], ranks["kernels"][0]
    times = (parts["kernels"], parts["copies"], parts["idle"], parts["communication"])
    assert shown["rank 2 on node0"][:4] == list(map(format_time, times))
    assert rows(page)[4][0] == spread["name"] == "backward"
    assert rows(page)[4][-2:] == [format_time(spread["max_ns"]), "2"]


def test_a_thinned_file_says_so_and_keeps_its_counts(visit, make, monkeypatch, tmp_path):
    monkeypatch.setattr(standalone, "MOST_EVENTS", 100)
    text, _ = standalone.standalone_page(
        make([kernel(100 * n, 100 * n + 25) for n in range(2000)]).profile
    )
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    page = visit((tmp_path / "page.html").as_uri())

    page.keyboard.press("m")
    assert "thinned: of 2,000 events" in flat(page.inner_text("#thinned"))
    assert "GPU work: 2,000, 50.0 µs in all" in details(page, "GPU work")
