import pytest

from gputime.exporters.nvprof import write_nvprof
from gputime.symbols.demangle import demangle
from tests.nvprof import random_traces
from tests.nvprof.oracle import FORMS, VIEWS, differences, needs_nvprof, ours, theirs
from tests.profiles import SHARED, kernel, needs_shared

pytestmark = needs_nvprof
OPENACC_VIEWS = [
    "--print-openacc-trace",
    "--print-openacc-summary --openacc-summary-mode inclusive --print-openacc-constructs",
]


def compare(profile, database, options):
    found = {each: differences(ours(profile, each), theirs(database, each)) for each in options}
    assert {each: wrong for each, wrong in found.items() if wrong} == {}


@needs_shared
@pytest.mark.parametrize("name", sorted(each.name for each in SHARED.glob("nvprof-db/*")))
def test_real_databases_print_the_same_in_every_view(load, name):
    path = SHARED / "nvprof-db" / name
    options = [
        f"--demangling off {view} {form}" for view in VIEWS for form in ("", "--csv", "-u us")
    ]

    compare(load(path).profile, path, options)


@pytest.mark.parametrize("seed", range(24))
def test_random_traces_print_the_same_before_and_after_export(make, load, tmp_path, seed):
    rows = random_traces.traced(seed)
    profile, database = make(rows).profile, tmp_path / "out.nvvp"
    write_nvprof(profile, database)
    views = VIEWS + OPENACC_VIEWS * any(table == "openacc" for table, _ in rows)
    options = [
        f"{view} {form}"
        for place, view in enumerate(views)
        for form in ("", FORMS[1 + (seed + place) % 8])
    ]

    compare(profile, database, options)
    compare(load(database).profile, database, options[::5])


@pytest.mark.parametrize("seed", range(12))
def test_random_metrics_print_the_same(make, load, tmp_path, seed):
    profile, database = make(random_traces.measured(seed)).profile, tmp_path / "out.nvvp"
    write_nvprof(profile, database)
    options = ["", "--csv", "--print-gpu-trace", "--print-gpu-trace --csv"]

    compare(profile, database, options)
    compare(load(database).profile, database, options[:1])


def test_clocks_power_and_thrashing_print_the_same(make, load, tmp_path):
    gauges = {"sm_clock": 1500, "memory_clock": 877, "temperature": 40, "power": 250.5}
    rows = [
        kernel(10, 20),
        (
            "page_faults",
            {
                "name": "thrashing",
                "start_ns": 12,
                "end_ns": 12,
                "bytes": 4096,
                "device": 0,
                "on_cpu": True,
            },
        ),
        (
            "page_faults",
            {"name": "throttling", "start_ns": 13, "end_ns": 19, "device": 0, "on_cpu": False},
        ),
        *(
            (
                "samples",
                {"name": name, "start_ns": ns, "end_ns": ns, "device": 0, "value": value + ns},
            )
            for name, value in gauges.items()
            for ns in (5, 8)
        ),
    ]
    write_nvprof(make(rows).profile, database := tmp_path / "out.nvvp")

    compare(make(rows).profile, database, [""])
    compare(load(database).profile, database, [""])


ORDINARY = [
    "_Z3addiPfS_",
    "_Z6vecAddPKfS0_Pfi",
    "_Z4initv",
    "_Z6reducePKdPdjmxyhcb",
    "_Z7stencilPVfPPiRKf6float4",
    "_ZN2ns5inner4copyEPNS_3BoxEs",
    "_Z6matmulILi32EEvPfS0_S0_ii",
    "_Z7reduce6IfLj256ELb1EEvPT_S1_j",
    "_Z5scaleIdLm4ELln3ELx5ELy7EEvPKT_",
    "_Z5applyI3VecIiLi3EEEvPf",
    "_Z4modeIL4Kind2ELb0EEvPi",
]


def test_ordinary_and_templated_kernels_are_demangled_the_same(make, tmp_path):
    rows = [
        kernel(place, 100 + 2 * place, demangle(symbol), symbol=symbol)
        for place, symbol in enumerate(ORDINARY, 1)
    ]
    write_nvprof(make(rows).profile, database := tmp_path / "out.nvvp")

    assert ours(make(rows).profile, "") == theirs(database, "")
