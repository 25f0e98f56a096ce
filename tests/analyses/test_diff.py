import json

import pytest

from gputime.errors import GputimeError
from gputime.reports.diff import diff
from gputime.symbols.spelling import common_spelling
from tests.profiles import call, kernel
from tests.running import gputime


def launches(name, *durations, **more):
    return [kernel(1000, 1000 + each, name, **more) for each in durations]


def test_each_kind_of_change_is_told_apart(make):
    old = make(
        launches("slower", 99, 100, 101) + launches("more often", 100, 100) + launches("noisy", 50, 100, 150)
        + launches("gone", 7) + launches("both", 100, 100) + launches("once", 100)
    )  # fmt: skip
    new = make(
        launches("slower", 149, 150, 151) + launches("more often", 100, 100, 100) + launches("noisy", 60, 110, 160)
        + launches("new", 9) + launches("both", 10, 10, 10) + launches("once", 105)
    )  # fmt: skip

    changes = diff(old.profile, new.profile).kernels
    assert [
        (
            each.name,
            each.status,
            each.cause,
            each.beyond_spread,
            each.from_count_ns,
            each.from_time_per_call_ns,
        )
        for each in changes
    ] == [
        ("both", "faster", "both", True, 100, -270),
        ("slower", "slower", "time per call", True, 0, 150),
        ("more often", "slower", "count", False, 100, 0),
        ("new", "appeared", "count", None, 9, 0),
        ("gone", "vanished", "count", None, -7, 0),
        ("once", "slower", "time per call", None, 0, 5),
        ("noisy", "unchanged", None, False, 0, 30),
    ]


@pytest.mark.parametrize(
    "other",
    [
        "void <unnamed>::scale<(int)4, (bool)1>(const float *, unsigned int)",
        "void _GLOBAL__N__12_a_cu::scale<int=4, bool=1>(float const *, unsigned int)",
    ],
)
def test_other_demanglers_spellings_are_the_same_kernel(other):
    gnu = "void (anonymous namespace)::scale<4, true>(float const*, unsigned int)"
    assert common_spelling(other) == common_spelling(gnu)
    assert common_spelling(other) != common_spelling(gnu.replace("4", "8"))


def test_kernels_match_across_sources_by_their_symbols(make):
    nsys = make(
        launches("void f<float>(T1)", 100, symbol="_Z1fIfEvT_")
        + launches("g(int)", 5)
        + launches("g(char)", 5)
    )
    torch = make(launches("void f<float>(float)", 100) + launches("g(int)", 5))

    statuses = {each.name: each.status for each in diff(nsys.profile, torch.profile).kernels}
    assert statuses == {
        "void f<float>(float)": "unchanged",
        "g(int)": "unchanged",
        "g(char)": "vanished",
    }


def test_fail_above_sets_the_exit_status_and_an_empty_profile_cannot_pass(make):
    old, new, empty = make(launches("k", 100)).path, make(launches("k", 110)).path, make([]).path

    assert gputime("diff", old, new, "--fail-above", "9.9%").returncode == 1
    assert gputime("diff", old, empty, "--fail-above", "10").returncode == 2
    passed = gputime("diff", old, new, "--fail-above", "10", "--format", "json")
    assert (passed.returncode, json.loads(passed.stdout)["change_percent"]) == (0, 10)


def test_a_name_stays_text_in_markdown(make):
    old, new = make(launches("k", 5)).path, make(launches("a|b`<img>\x1b[2J", 5)).path

    assert (
        r"| `` a\|b`<img>\x1b[2J `` | +5 ns | appeared |"
        in gputime("diff", old, new, "--format", "markdown", "--full-names").stdout
    )


def test_a_run_that_was_cut_short_cannot_pass_and_its_slower_kernel_is_called_slower(make):
    old, new = (
        make(launches("k", *[100] * 9)),
        make([*launches("k", 300, 300), *(call(0, 1, correlation=id) for id in (1, 2, 3))]),
    )

    assert diff(old.profile, new.profile).kernels[0].status == "slower"
    assert gputime("diff", old.path, new.path, "--fail-above", "5").returncode == 2
    with pytest.raises(GputimeError, match="cannot pass"):
        diff(old.profile, new.profile).rose_above(5)


def test_a_graph_traced_as_a_whole_counts_and_nvprofs_format_says_that_it_cannot_hold_it(
    make, tmp_path
):
    old, new = (
        make(
            [
                *launches("k", 100),
                ("graphs", {"name": "graph 1", "start_ns": 2000, "end_ns": 2000 + ns}),
            ]
        )
        for ns in (100, 200)
    )

    assert diff(old.profile, new.profile).change_percent == 50
    assert "graphs" in gputime("export", new.path, "--to", "nvprof", "-o", tmp_path / "o").stderr
