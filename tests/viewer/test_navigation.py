"""Getting around the page, in the file and in the served page."""

import re

import pytest

from benchmarks.generated import write_job
from gputime.viewer import standalone
from tests.browser import served, settle
from tests.profiles import MS, RECORDINGS, SHARED, call, kernel, needs_shared, span
from tests.running import flat, gputime
from tests.staging import US, Stage
from tests.viewer.pages import (
    DEMO,
    FIRST_ROW_Y,
    details,
    figures,
    in_address,
    open_tab,
    press,
    rows,
    watch_drawing,
    window,
    x_of,
)  # fmt: skip


def launches(count, period_ns=10 * US, **more):
    """No two kernels have the same name, so there are no steps."""
    return [
        row
        for id, at in enumerate(range(period_ns, (count + 1) * period_ns, period_ns), 1)
        for row in (
            call(at, at + US, correlation=id),
            kernel(at + 2 * US, at + 4 * US, f"k{id}", id, **more),
        )
    ]


def title(page):
    settle(page)
    return page.inner_text("#details h3")


def test_zooming_panning_and_the_address(view, visit):
    page = view(DEMO, address="tab=Kernels")
    seen = [window(page)]

    page.hover("canvas", position={"x": 700, "y": FIRST_ROW_Y})
    for act in (
        lambda: page.mouse.wheel(0, -900),
        *(lambda k=k: page.keyboard.press(k) for k in "wdsaa"),
    ):
        act()
        page.wait_for_selector(f"#window:not(:text-is('{seen[-1]}'))")
        seen.append(window(page))
    page.mouse.down()
    page.mouse.move(400, page.locator("canvas").bounding_box()["y"] + FIRST_ROW_Y)
    page.mouse.up()
    assert window(page) not in seen
    page.fill("#search", "CLAM")
    in_address(page, "view")

    again = visit(page.url)
    assert window(again) == window(page)
    assert list(figures(again)) == ["clamp"]
    press(again, "0", "m")
    assert "GPU work: 660" in details(again) and "smooth 600 28.5 ms" in details(again)


def test_the_arrows_go_to_the_next_event_at_any_zoom(view, make):
    page = view(make(launches(40, period_ns=500 * MS)).path, address="search=k17&tab=Kernels")

    page.press("#panel tr:has-text('k17')", "Enter")
    assert title(page) == "k17"
    press(page, "f", *["ArrowRight"] * 6)
    assert title(page) == "k23"
    press(page, "0", "ArrowLeft", "ArrowDown")
    assert title(page) == "cudaLaunchKernel"


def test_the_arrows_stay_in_a_row_of_merged_events(view, make):
    rows_ = [*launches(3000), kernel(0, 10**9, "long", stream=1)]
    page = view(make(rows_).path)
    y = watch_drawing(page)()["texts"]["Stream 7"]

    page.click("canvas", position={"x": x_of(page, 15 * MS, (-10 * MS, 1010 * MS)), "y": y})
    press(page, "ArrowRight")
    first = int(title(page)[1:])
    press(page, "ArrowRight", "ArrowRight")
    assert title(page) == f"k{first + 2}"


def test_back_returns_to_the_kernel_and_its_view(view):
    page = view(DEMO)
    page.click(".finding:has-text('clamp')")
    assert "Grid 8 × 1 × 1" in details(page) and "demo.py:36" in details(page)
    before = window(page)

    page.click("#details dd button")
    assert title(page) == "cuLaunchKernel"
    page.go_back()
    assert (title(page), window(page)) == ("clamp", before)


def test_a_reload_keeps_one_of_two_equal_ranges_the_sort_the_root_and_the_theme(view, make):
    rows_ = [span(0, MS, "aten::matmul"), span(0, MS, "aten::mm"), *launches(3)]
    page = view(make(rows_).path, address="tab=Kernels")
    drawn = watch_drawing(page)()["texts"]
    lower = max(("aten::matmul", "aten::mm"), key=drawn.get)

    page.click("canvas", position={"x": 700, "y": drawn[lower]})
    page.click("#theme")
    open_tab(page, "Flame graph")
    page.click(f".flame button:has-text('{lower}')")
    open_tab(page, "Kernels")
    for _ in range(2):
        page.click("#panel th.name button")
    in_address(page, "event")
    page.reload()
    page.wait_for_selector("#details h3")

    assert (title(page), list(figures(page))) == (lower, ["k3", "k2", "k1"])
    assert page.evaluate("document.documentElement.style.colorScheme") == "dark"
    open_tab(page, "Flame graph")
    assert page.inner_text(".flame .chosen").startswith(lower)


@needs_shared
def test_a_range_leads_to_its_gpu_work_whose_details_say_where_it_is(view, load):
    run = load(path := SHARED / "kineto/ns-resolution.json.gz")
    place = run.rows(
        "SELECT process, start_ns, end_ns FROM ranges WHERE name LIKE 'ProfilerStep%' ORDER BY 2"
    )[2]
    first, last = run.rows(
        f"""SELECT min(work.start_ns), max(work.end_ns) FROM gpu_work AS work JOIN calls USING (correlation)
            WHERE calls.start_ns BETWEEN {place[1]} AND {place[2]}"""
    )[0]
    page = view(path, address="tab=Kernels&event={}_{}_{}".format(*place))

    page.click("#details dd button")
    assert in_address(page, "view") == pytest.approx([first, last], abs=(last - first) / 30)
    page.click("#panel tbody tr")
    assert re.search(r"Step \d .*Operator aten::\w+ On GPU 0 .* · Stream 7", details(page))


def test_ranks_are_kept_apart_and_named_alike_in_the_order_of_their_numbers(view, tmp_path):
    write_job(path := tmp_path / "job.gputime", ranks=12, steps=3)
    page = view(path)
    drawn = watch_drawing(page)
    names = [f"rank {each}" for each in range(12)]

    press(page, "0", "m")
    assert page.locator("#details .process").all_inner_texts() == names
    assert details(page).count("GPU work: 9,") == 12
    assert [
        each.split(",")[0] for each in page.locator(".accounts h3").all_text_contents()
    ] == names

    def headings():
        texts = drawn()["texts"]
        return sorted((each for each in texts if each.startswith("rank")), key=texts.get)

    page.evaluate("document.getElementById('lanes').scrollTop = 15")
    first, second = headings()[:2]
    assert drawn()["texts"][first] < 40
    width = page.locator("canvas").bounding_box()["width"]
    page.click("canvas", position={"x": width - 20, "y": drawn()["texts"][second]})
    page.evaluate("document.getElementById('lanes').scrollTop = 10_000")
    assert (headings()[0], headings()[-1][:7]) == (second, "rank 11")
    page.click("canvas", position={"x": 10, "y": drawn()["texts"][second]})
    assert drawn()["texts"]["▸"] == drawn()["texts"][second]


def test_a_fold_survives_a_reload(view):
    page = view(RECORDINGS / "llama_train.zip", address="folded=0")

    assert "Stream 7" not in watch_drawing(page)()["texts"]


def test_a_span_has_the_python_in_it_and_no_work_that_only_touches_it(view, make):
    rows_ = [
        kernel(0, MS),
        kernel(3 * MS, 4 * MS),
        span(MS, 3 * MS, "data.py(7): load", kind="python"),
    ]
    page = view(make(rows_).path, address=f"span={MS}_{3 * MS}")

    assert rows(page, "#details") == [["data.py(7): load", "1", "2.00 ms"]]


def test_a_spans_rows_have_the_tables_names_and_lead_to_an_event(view, make):
    name = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>(int, float*)"
    page = view(
        make([kernel(0, MS, name), kernel(2 * MS, 5 * MS, name)]).path, address=f"span=0_{6 * MS}"
    )

    assert page.locator("#details th").all_inner_texts() == ["Name", "Count", "Time"]
    assert page.inner_text("#details td.name") == page.inner_text("#panel td.name") != name
    page.click("#details tr:has(td)")
    assert "Duration 3.00 ms" in details(page)


def test_one_kernel_of_a_graph_is_chosen_alone_and_zoomed_to_as_by_f(view, make):
    nodes = [
        kernel(MS + each * 100 * US, MS + (each * 100 + 50) * US, f"k{each}", 1, graph=1)
        for each in range(90)
    ]
    page = view(
        make([call(0, 9 * US, "cudaGraphLaunch", 1), *nodes]).path,
        address=f"event=0_{5 * MS}_{5050 * US}",
    )

    assert (title(page), len(watch_drawing(page)()["outlines"])) == ("k40", 2)
    page.click("#details :text('Zoom to it')")
    by_button = window(page)
    press(page, "0", "f")
    assert window(page) == by_button and by_button.startswith("250 µs")


def test_a_thinned_file_keeps_its_counts_and_launches_and_marks_its_estimates(
    visit, write, make, monkeypatch
):
    monkeypatch.setattr(standalone, "MOST_EVENTS", 100)
    long = [call(0, US, correlation=9999), kernel(30 * MS, 60 * MS, "long", 9999)]
    url = write(make([*launches(2000), *long]).path)
    page = visit(f"{url}#event=0_{30 * MS}_{60 * MS}")

    assert "thinned: of 4,002 events" in flat(page.inner_text("#thinned"))
    assert "Launched by cudaLaunchKernel" in details(page)
    press(page, "m")
    assert "GPU work: 2,001, 34.0 ms in all" in details(page)
    assert re.search("GPU work: about .*≈", details(visit(f"{url}#span={MS}_{7 * MS}")))


def test_a_thinned_file_has_all_of_the_step_that_it_opens_on(visit, write, make, monkeypatch):
    monkeypatch.setattr(standalone, "MOST_EVENTS", 800)
    stage = Stage()
    for _ in range(200):
        stage.forward()
    page = visit(write(make(stage.rows).path))

    assert {"embed", "attend", "head"} <= watch_drawing(page)()["texts"].keys()


def test_a_server_that_has_stopped_is_said_and_nothing_moves(browser, make):
    page = browser.new_page()
    with served(make(launches(5)).path) as url:
        page.goto(f"{url}#event=0_{12 * US}_{14 * US}")
        page.wait_for_selector("#details h3")
        drawn = watch_drawing(page)
        before = drawn()["outlines"]

    page.press("canvas", "ArrowRight")
    assert "The server does not answer" in page.inner_text("#error:visible")
    assert (title(page), page.evaluate("drawn.outlines")) == ("k1", before)
    page.close()


def test_every_measured_kernel_is_listed_with_its_counters(view, record):
    source = "import double_cuda as c; c.launch('stream'); c.launch('math'); c.launch('other'); c.synchronize()"
    run = record.python(source, "--metrics", "roofline", env={"DOUBLE_COUNTERS": "1"})
    page, kernels = view(run.path, address="tab=Counters"), run.report["counters"]["kernels"]

    assert list(figures(page, ".halves > :first-child")) == [each["name"] for each in kernels]
    page.click("#panel tr:has-text('math')")
    assert list(figures(page, ".metrics")) == list(kernels[0]["metrics"])
    on_the_roofline = page.locator("svg :is(.memory, .compute, .latency)").count()
    assert on_the_roofline == sum(bool(each["roofline"]["flops_per_s"]) for each in kernels) > 0
    assert ("no place on a roofline" in page.inner_text("#panel")) == (on_the_roofline < 3)


def test_the_overview_says_all_that_the_terminal_does(view, record):
    killed = record.python(
        """
        import os, time, double_cuda as cuda
        cuda.allocate(4096, 5_000_000)
        for step in range(30):
            cuda.launch(ns=2_000_000 if step else 50_000_000), cuda.synchronize()
        time.sleep(0.5), os.kill(os.getpid(), 9)
        """,
        status=-9,
    )
    shown = flat(view(killed.path).text_content("#overview"))

    lines = gputime(
        "report", killed.path, env=record.environment | {"COLUMNS": "400"}
    ).stdout.splitlines()
    for start in ("At ", "Step: ", "Whole run: ", "Peak memory"):
        assert flat(next(each for each in lines if each.strip().startswith(start)))[:90] in shown
    assert "warm-up" in shown


def test_the_histogram_is_the_chosen_rows_and_a_name_is_found_as_it_is_shown(view):
    page = view(RECORDINGS / "llama_train.zip", address="tab=Kernels")
    names = page.locator("#panel td.name").all_inner_texts()

    page.click("#panel tbody tr >> nth=2")
    page.hover("#panel tbody tr >> nth=4")
    assert page.inner_text(".histogram h3") == names[2]
    shortened = next(
        each for each, full in zip(names, figures(page), strict=True) if each not in full
    )
    page.fill("#search", f"{shortened} ")
    settle(page)
    assert shortened in page.locator("#panel td.name").all_inner_texts()


def test_a_narrow_dark_window_stays_readable(view):
    page = view(RECORDINGS / "llama_train.zip", address="tab=Kernels&theme=dark")
    page.set_viewport_size({"width": 960, "height": 768})

    def luminance(variable):
        text = page.evaluate(
            f"(document.body.style.color = 'var(--{variable})', getComputedStyle(document.body).color)"
        )
        red, green, blue = ((int(each) / 255) ** 2.2 for each in re.findall(r"\d+", text))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    assert page.locator("#panel td.name >> nth=0").bounding_box()["width"] > 280
    assert page.evaluate("document.documentElement.scrollWidth") <= 960
    assert luminance("dim") / luminance("band") > 6


def test_headings_lanes_colours_and_the_focus_make_sense(view, make):
    rows_ = [
        ("devices", {"device": 0, "name": "NVIDIA H100", "label": "Xla:#global=0,local=0#"}),
        ("memory_events", {"name": "allocate", "start_ns": 0, "memory": "pinned", "address": 1, "bytes": 1}),
        call(0, 9, correlation=1, thread=-247463936), kernel(MS, 2 * MS, correlation=1),
    ]  # fmt: skip
    page = view(make(rows_, start_ns=0, end_ns=3 * MS).path, address=f"event=0_{MS}_{2 * MS}")

    texts = watch_drawing(page)()["texts"]
    assert {
        "GPU 0 · NVIDIA H100",
        "Thread 4047503360",
    } <= texts.keys() and "Pinned memory" not in texts
    colour = "each => getComputedStyle(each).backgroundColor"
    assert page.eval_on_selector(".start_up", colour) != page.eval_on_selector(".shutdown", colour)
    page.click("#details :text('Close')")
    assert page.evaluate("document.activeElement.id") == "canvas"
