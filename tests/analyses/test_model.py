"""The facts that the model decides once: whose launch it is, and whose code."""

import resource
import subprocess

import duckdb
import pytest

from gputime.analyses.report import ReportOptions
from gputime.errors import GputimeError
from gputime.frameworks.whose_code import is_library_file, is_library_module
from gputime.model.kernel_kinds import is_vendor_kernel, kernel_kind
from gputime.model.selection import Selection
from gputime.profile.failures import explain_failure
from gputime.profile.profile import Profile
from gputime.viewer.flames import flames
from tests.profiles import MAIN_THREAD, MS, call, kernel, span
from tests.running import GPUTIME, by_name, flat, gputime, report_of

GRID_OF_4 = {f"{part}_{axis}": 1 for part in ("grid", "block") for axis in "xyz"} | {"grid_x": 4}


@pytest.mark.parametrize(
    "ranges",
    [
        [span(depth, 5000 - depth, "r") for depth in range(1000)],
        [span(place, 3000 + place, "r", thread=place, kind="start") for place in range(1000)],
    ],
    ids=["nested", "overlapping"],
)
def test_a_kernel_counts_once_for_a_ranges_name(make, ranges):
    run = make([*ranges, call(2000, 2001, correlation=1), kernel(9000, 9000 + MS, "k", 1)])

    assert [(each["calls"], each["gpu_ns"]) for each in run.report["ranges"]] == [(1000, MS)]


def test_tables_filters_and_flames_give_the_backward_threads_launches_to_the_same_ranges(make):
    helper, other = MAIN_THREAD + 1, MAIN_THREAD + 2
    run = make(
        [
            ("threads", {"thread": helper, "runs_backward": True}),
            span(0, 100, "step"),
            span(10, 90, "backward"),
            span(20, 30, "AddBackward", thread=helper),
            span(35, 95, "overlapping", thread=other, kind="start"),
            *(call(ns, ns + 1, correlation=ns, thread=helper) for ns in (25, 40)),
            *(call(ns, ns + 1, correlation=ns) for ns in (5, 92)),
            *(kernel(1000 * ns, 1000 * ns + ns, "k", ns) for ns in (5, 25, 40, 92)),
        ]
    )
    expected = {"step": 162, "backward": 65, "AddBackward": 25, "overlapping": 132}

    def in_flames(node, name):
        return (
            node["ns"]
            if node["name"] == name
            else sum(in_flames(each, name) for each in node["children"])
        )

    for name, ns in expected.items():
        selected = report_of(run.profile, ReportOptions(Selection(range=name)))
        assert by_name(run.report["ranges"])[name]["gpu_ns"] == ns
        assert in_flames(flames(run.profile)["range"], name) == ns
        assert selected["gpu"][0]["total_ns"] == ns


@pytest.mark.parametrize(
    "name",
    [
        "sgemm_kernel",
        "void my::gemm<float>(float*)",
        "fft_kernel",
        "flash_attention",
        "conv2d_naive",
    ],
)
def test_a_users_kernel_gets_findings_whatever_its_name_suggests(make, name):
    device = ("devices", {"device": 0, "multiprocessors": 100})

    assert "small_grid" in make([device, kernel(0, 50 * MS, name, **GRID_OF_4)]).findings
    assert kernel_kind(name) == "other"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ampere_sgemm_128x64_tn", "matrix product"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", "matrix product"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", "convolution"),
        ("void cudnn::engines_precompiled::nchwToNhwcKernel<float, float>(int)", "layout"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>>(int)",
            "elementwise",
        ),
        ("void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(int)", "reduction"),
        ("void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64>>(int)", "attention"),
        (
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
            "communication",
        ),
    ],
)
def test_a_librarys_kernel_has_a_kind(name, kind):
    assert is_vendor_kernel(name)
    assert kernel_kind(name) == kind


@pytest.mark.parametrize(
    "folder", ["/usr/local/cuda-samples", "/home/a/cuda-samples", "/library", "/opt/cuda/app"]
)
def test_a_folder_with_a_vendors_name_in_it_holds_the_users_code(folder):
    assert not is_library_file(f"{folder}/matrixMul.cu")
    assert not is_library_module(f"{folder}/matrixMul")
    assert is_library_file("/usr/local/cuda-13.0/include/cuda_runtime.h")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (duckdb.IOException('Cannot open file "a.parquet": Too many open files'), "ulimit -n"),
        (
            duckdb.OutOfMemoryException("Out of Memory Error: failed to allocate"),
            "Free some memory",
        ),
        (duckdb.BinderException('Referenced column "corrupt" not found'), "a fault in gputime"),
        (
            duckdb.InvalidInputException("No magic bytes found at end of file 'a.parquet'"),
            "damaged",
        ),
    ],
)
def test_a_failed_query_is_given_its_true_cause(error, advice):
    assert advice in explain_failure(error, "p").fix


def test_a_mistake_in_our_own_sql_is_not_called_damage(make):
    with pytest.raises(GputimeError, match="a fault in gputime"):
        make([kernel(0, 1)]).profile.rows("SELECT no_such_column FROM kernels")


def short_processes(count):
    step = [span(0, 99), call(1, 2, correlation=1), kernel(5, 9, "k", 1)]
    return [step] * count


def test_the_number_of_queries_does_not_grow_with_short_processes(make, monkeypatch):
    queries, explaining = [], Profile._explaining_failures
    monkeypatch.setattr(
        Profile, "_explaining_failures", lambda self: queries.append(1) or explaining(self)
    )
    assert make(*short_processes(3)).report["gpu"][0]["calls"] == 3
    for_three = len(queries)
    assert make(*short_processes(40)).report["gpu"][0]["calls"] == 40

    assert len(queries) == 2 * for_three


def test_open_files_do_not_grow_with_the_processes(make):
    result = subprocess.run(
        [*GPUTIME, "report", make(*short_processes(100)).path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        capture_output=True,
        text=True,
    )

    assert "All 100 kernel launches were recorded" in result.stdout, result.stderr


def test_a_span_has_its_own_profiling_cost_and_is_shown_as_typed(record):
    run = record.python(
        """
        import double_cuda, time
        double_cuda.launch_many(2000)
        time.sleep(0.3)
        double_cuda.launch()
        """
    )
    from_ns = run.value("SELECT max(start_ns) FROM calls WHERE kind = 'launch'") - 100 * MS
    quiet = report_of(run.profile, ReportOptions(Selection(from_ns=from_ns, to_ns=from_ns + MS)))
    text = gputime("report", run.path, "--from", "1.5ms", "--until", "157.5s").stdout

    assert run.report["accounting"][0]["profiler_ns"] > 3 * MS
    assert quiet["accounting"][0]["profiler_ns"] == 0
    assert "Only: from 1.5ms, until 157.5s" in flat(text)
