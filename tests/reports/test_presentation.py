import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from gputime.reports.names import short_names
from gputime.reports.tables import Row, Table
from gputime.symbols.demangle import demangle
from gputime.symbols.spelling import names_shortened_to
from gputime.units import format_rough_time, format_time, parse_duration
from tests.profiles import call, kernel, span
from tests.running import clean_environment, gputime

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "+1",
    "@SUM(A1)",
    "-2",
    "\x1b]0;title\x07\x9b2J",
    "[red]x[/red]",
    "a\nb\u202e",
]


def busy_profile():
    rows = []
    for number in range(1, 80):
        at = 10**9 * number
        rows += [
            span(at, at + 10**8, f"range {number} " + "r" * 90),
            call(at, at + 9, f"cudaCall{number}", number, result=2),
        ]
        rows.append(
            kernel(
                at,
                at + number * 10**6,
                f"void ns::kernel<{'Argument, ' * 30}{number}>(int)",
                number,
            )
        )
    return rows


@pytest.mark.parametrize("width", [80, 100])
def test_the_default_report_is_one_screen(make, width):
    lines = make(busy_profile()).lines(width)

    assert len(lines) <= 45
    assert max(map(cell_len, lines)) <= width
    assert all(
        any(title in line for line in lines) for title in ("GPU work (", "CUDA calls (", "Ranges (")
    )


def test_rows_sort_and_full_names(make):
    result = gputime(
        "report", make(busy_profile()).path, "--rows", 2, "--sort", "name", "--full-names"
    )

    shown = [line.split("  ")[-1] for line in result.stdout.splitlines() if "void ns::" in line]
    assert shown[-2:] == [
        f"void ns::kernel<{'Argument, ' * 30}{number}>(int)" for number in (10, 11)
    ]


def test_the_trace_has_a_row_for_each_event_in_time_order(make):
    path = make(
        [
            kernel(30, 45, grid_x=2, grid_y=1, grid_z=1, block_x=8, block_y=4, block_z=1),
            call(10, 20),
            span(5, 50),
        ]
    ).path

    rows = json.loads(gputime("report", path, "--trace", "--format", "json").stdout)
    assert [(row["kind"], row["start_ns"], row["duration_ns"]) for row in rows] == [
        ("range", 5, 45), ("call", 10, 10), ("kernel", 30, 15),
    ]  # fmt: skip
    assert gputime("report", path, "--trace").stdout.splitlines()[-1].endswith("k  <<<2, 8x4>>>")


@pytest.mark.parametrize(
    "command", [["report"], ["report", "--trace"], ["query", "SELECT name FROM kernels"]]
)
def test_names_stay_text_in_every_format(make, command):
    path = make([kernel(0, 1, name) for name in HOSTILE]).path
    outputs = {
        each: gputime(command[0], path, *command[1:], "--format", each).stdout
        for each in ("text", "csv", "json")
    }

    assert all(line.isprintable() for output in outputs.values() for line in output.split("\n"))
    assert "[red]x[/red]" in outputs["text"]
    names = [row["name"] for row in csv.DictReader(io.StringIO(outputs["csv"]))]
    assert sum(name.startswith("'") for name in names) == 4
    assert all(json.dumps(name) in outputs["json"] for name in HOSTILE)


def test_colour_only_on_request_and_plain_letters_where_unicode_is_not_possible(make):
    path = make([kernel(0, 1500)]).path

    assert (
        "\x1b["
        in gputime("report", path, env=clean_environment(FORCE_COLOR=1, TERM="xterm")).stdout
    )
    assert (
        "\x1b"
        not in gputime("report", path, env=clean_environment(FORCE_COLOR=1, NO_COLOR=1)).stdout
    )
    assert (
        "1.50 us" in gputime("report", path, env=clean_environment(PYTHONIOENCODING="ascii")).stdout
    )


def test_shortened_names_keep_what_tells_kernels_apart():
    stem = "void at::native::vectorized_elementwise_kernel<4, at::native::{}<float>, std::array<char*, 3ul> >(int)"
    names = [
        stem.format("CUDAFunctor_add"),
        stem.format("FillFunctor"),
        "f(int)",
        "f(float)",
        "void g<8>(int)",
    ]

    assert list(short_names(names, 40).values()) == [
        "vectorized_elementwise<CUDAFunctor_add>",
        "vectorized_elementwise<FillFunctor>",
        "f(int)",
        "f(float)",
        "g<8>",
    ]


@given(
    st.lists(
        st.lists(
            st.sampled_from(["a::", "Functor", "<", ">", "(", ")", "1", ", ", "世", "x" * 30]),
            min_size=1,
        ).map("".join),
        unique=True,
    ),
    st.integers(12, 60),
)
def test_different_names_stay_different_and_fit(names, width):
    short = short_names(names, width)

    assert len(set(short.values())) == len(names)
    assert all(cell_len(each) <= width for each in short.values())


def test_symbols_too_long_for_gnus_demangler_are_demangled_too():
    assert demangle("_Z1fI1200" + "A" * 1200 + "Evv") == f"void f<{'A' * 1200}>()"
    assert demangle("_Znonsense") == "_Znonsense"


def test_a_return_type_is_not_taken_for_the_kernels_name():
    name = "std::enable_if<!(false), void>::type internal::gemvx::solve<int, 7>(Params<int>)"

    assert short_names([name], 40) == {name: "solve<int, 7>"}


@pytest.mark.parametrize("short", ["scale<int>", "scale<12>", "cale<float>", "scale float", "<…>"])
def test_a_short_name_does_not_stand_for_another_kernel(short):
    name = "void ns::scale<float, 128>(float*, int)"

    assert names_shortened_to("sca…<float> [128]", [name]) == [name]
    assert names_shortened_to(short, [name]) == []


def test_a_long_remark_leaves_the_name_readable():
    row = Row(["7"], "cuLibraryLoadData", "7 by libcublasLt and libcudart")
    line = str(Table("Calls", ["N"], [row]).lines(1, 43, full_names=False)[-1])

    assert line.startswith("7  cuLibraryLoadData  7 by libcub")
    assert cell_len(line) == 43


@pytest.mark.parametrize(
    ("ns", "text"),
    [(999, "999 ns"), (1000, "1.00 µs"), (999_600, "1.00 ms"), (36 * 10**11, "3,600 s")],
)
def test_times_have_three_digits(ns, text):
    assert format_time(ns) == text


def test_rough_times_have_one_digit():
    assert list(map(format_rough_time, (1_400_000, 43 * 10**6, 10**8))) == [
        "1 ms",
        "40 ms",
        "100 ms",
    ]


def test_durations_are_read_exactly():
    assert [parse_duration(each) for each in ("2", "0.1s", "1.5 min", "7us")] == [
        2 * 10**9,
        10**8,
        9 * 10**10,
        7000,
    ]


def test_vendor_kernels_are_told_apart_by_the_words_that_differ():
    names = [
        f"sm90_xmma_gemm_f32f32_tf32f32_f32_{layout}_n_tilesize{tile}_warpgroupsize1x1x1_cublas"
        for layout in ("nn", "tn")
        for tile in ("128x128x32", "128x256x32")
    ]

    assert [each.partition(" ")[2] for each in short_names(names, 41).values()] == [
        "[nn 128x128x32]", "[nn 128x256x32]", "[tn 128x128x32]", "[tn 128x256x32]",
    ]  # fmt: skip


@pytest.mark.parametrize(("pinned", "words"), [(12, ""), (12_000, " and 12.0 kB pinned")])
def test_a_speck_of_memory_stays_out_of_the_peak(make, pinned, words):
    event = {"name": "allocate", "start_ns": 0}
    held = [
        ("memory_events", event | {"memory": memory, "bytes": size, "address": size})
        for memory, size in (("device", 10**9), ("pinned", pinned))
    ]

    assert f"memory: 1.00 GB on the GPU{words};" in "".join(make([kernel(0, 10), *held]).lines())
