import json
import random
from http.client import HTTPConnection
from itertools import accumulate
from urllib.parse import urlsplit

import pytest

from gputime.analyses.sweep.totals import Totals
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.timeline import Timeline
from tests.browser import served
from tests.profiles import call, copy, kernel, span


@pytest.mark.parametrize("seed", range(3))
def test_every_zoom_keeps_the_count_the_busy_time_and_the_longest(make, seed):
    chance = random.Random(seed)
    edges = list(accumulate(int(10 ** chance.uniform(0, 7)) for _ in range(4000)))
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    timeline = Timeline(make([kernel(*each) for each in spans]).profile)

    for width in (2000, 300, 20, 1):
        first = chance.randint(0, len(spans) - width)
        inside = spans[first : first + width]
        frame = timeline.frame(inside[0][0], inside[-1][1], chance.choice([50, 1500]))
        (track,) = (each for each in frame["tracks"] if each["kind"] == "kernel")
        begins = next(iter(track["start"]))
        ends = max(map(sum, zip(accumulate(track["start"]), track["duration"], strict=True)))
        covered = [end - start for start, end in spans if begins <= start and end <= ends]
        assert begins <= inside[0][0] and ends >= inside[-1][1]
        assert (sum(track["count"]), sum(track["busy"])) == (len(covered), sum(covered))
        long = [ns for ns in covered if ns >= frame["resolution"]]
        assert [ns for ns in track["longest"] if ns >= frame["resolution"]] == long


def test_ranges_nest_and_what_never_ended_is_there(make):
    rows = [
        span(0, 100, "a"),
        span(0, 50, "b"),
        span(50, 90, "c"),
        span(60, 60, "d"),
        span(100, None, "e"),
    ]
    frame = Timeline(make(rows).profile).whole()

    names = {
        each["row"]: [frame["labels"][n]["name"] for n in each["label"]] for each in frame["tracks"]
    }
    assert names == {0: ["a", "e"], 1: ["b", "c"], 2: ["d"]}


def test_flames_add_up_by_range_and_by_line(make):
    frames = [
        {"stack": 1, "file": "/app/a.py", "line": 1},
        {"stack": 2, "parent": 1, "file": "/x/site-packages/torch/m.py", "line": 2},
        {"stack": 3, "parent": 2, "file": "/app/b.py", "line": 3},
    ]
    rows = [span(0, 100, "step"), span(5, 20, "inner"), *(("frames", each) for each in frames)]
    for id, (at, stack, ns) in enumerate([(10, 3, 7), (30, 1, 20), (200, 3, 100)], 1):
        rows += [
            call(at, at + 1, correlation=id, stack=stack),
            kernel(500 * id, 500 * id + ns, "k", id),
        ]

    def flattened(node):
        return [
            (node["name"], node["ns"]),
            *(pair for each in node["children"] for pair in flattened(each)),
        ]

    trees = flames(make(rows).profile)
    assert flattened(trees["range"]) == [("All GPU work", 127), ("step", 27), ("inner", 7)]
    assert flattened(trees["source line"])[1:] == [("a.py:1", 127), ("b.py:3", 107)]


def test_the_backward_pass_is_inside_the_main_threads_ranges(make):
    rows = [("threads", {"thread": 101, "runs_backward": True}), span(0, 100, "train")]
    rows += [call(1, 2, correlation=1), call(5, 6, correlation=2, thread=101)]
    made = make([*rows, kernel(10, 20, "k", 1), kernel(20, 50, "k", 2)])

    assert flames(made.profile)["range"]["children"] == [
        {"name": "train", "ns": 40, "children": []}
    ]


def test_a_line_recorded_on_windows_has_its_short_name(make):
    frame = ("frames", {"stack": 1, "file": r"C:\app\a.py", "line": 1})
    made = make([frame, call(1, 2, correlation=1, stack=1), kernel(3, 10, "k", 1)])

    assert [each["name"] for each in flames(made.profile)["source line"]["children"]] == ["a.py:1"]


def test_the_flames_use_the_totals_that_the_report_made(make, monkeypatch):
    frame = ("frames", {"stack": 1, "file": "/app/a.py", "line": 1})
    profile = make([frame, call(1, 2, correlation=1, stack=1), kernel(3, 10, "k", 1)]).profile
    content(profile)
    monkeypatch.delattr(Totals, "of")

    assert flames(profile)["source line"]["ns"] == 7


@pytest.mark.parametrize(
    "uncounted", [{"direction": "HtoH"}, {"size": 100}, {"device": 1}], ids=str
)
def test_a_finding_leads_to_a_copy_that_it_counted(make, uncounted):
    ms, pageable = 10**6, {"size": 10**6, "source_memory": "pageable"}
    counted = [copy(0, 10 * ms, **pageable), copy(10 * ms, 21 * ms, **pageable)]
    page = content(make([*counted, copy(21 * ms, 33 * ms, **pageable | uncounted)]).profile)

    assert [each["id"] for each in page["report"]["findings"]] == ["pageable_copies"]
    assert page["finding_places"] == [(0, 10 * ms, 21 * ms)]


def test_the_server_answers_only_its_own_page(make):
    with served(make([kernel(1, 5)]).path) as url:
        address = urlsplit(url)

        def get(path, **headers):
            connection = HTTPConnection(address.hostname, address.port)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as answer:
                return answer.status, answer.read()

        token = address.query
        assert address.hostname == "127.0.0.1"
        assert json.loads(get(f"/summary?from=0&to=3&{token}")[1])[0]["ns"] == 2
        assert get(f"/?{token}", Host="localhost:9000")[0] == 200
        assert {
            get(path)[0] for path in ("/", "/content", "/content?token=%C3%A9", "/?token=")
        } == {403}
        assert {get(f"/?{token}", Host=host)[0] for host in ("a.example", "localhost.example")} == {
            403
        }
        assert get(f"/../manifest.json?{token}")[0] == 404
        assert get(f"/summary?from=0&to=1+OR+true&{token}")[0] == 400


def test_each_curve_has_its_own_samples_in_order_of_time(make):
    samples = [
        ("power", 1, 9, 4.0),
        ("power", 0, 7, 3.0),
        ("clock", 0, 8, 2.0),
        ("power", 0, 5, 1.0),
    ]
    rows = [
        ("samples", {"name": name, "device": device, "start_ns": ns, "value": value})
        for name, device, ns, value in samples
    ]
    curves = Timeline(make([kernel(0, 10), *rows]).profile).whole()["curves"]

    assert [(each["lane"], each["times"], each["lasts"]) for each in curves] == [
        ("0/curve/0/clock", [8], [2.0]),
        ("0/curve/0/power", [5, 7], [1.0, 3.0]),
        ("0/curve/1/power", [9], [4.0]),
    ]
