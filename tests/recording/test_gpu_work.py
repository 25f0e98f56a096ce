import pytest

from tests.profiles import kernel
from tests.running import by_name

WORKLOAD = """
    import double_cuda as cuda
    cuda.call("cudaMalloc", nested="cuMemAlloc")
    cuda.copy(cuda.HTOD, cuda.PAGEABLE, cuda.DEVICE, 4000, ns=2000)
    cuda.memset(512, 255, ns=700)
    for ns in (1000, 2000, 6000):
        cuda.launch("_Z5scalePfi", ns, stream=13, blocks=20, threads=128)
        cuda.call("cudaGetDevice")
    cuda.launch("triton_add", 500, call="cuLaunchKernel")
    cuda.copy(cuda.DTOH, cuda.DEVICE, cuda.PINNED, 100, ns=300, call="cudaMemcpyAsync")
    cuda.copy(cuda.PTOP, cuda.DEVICE, cuda.DEVICE, 64, ns=100, call="cudaMemcpyPeer")
    cuda.synchronize()
"""


@pytest.mark.parametrize("cupti_version", ["18", "24", "130001"])
def test_every_field_arrives_from_old_and_new_record_layouts(record, cupti_version):
    run = record.python(WORKLOAD, env={"DOUBLE_CUPTI_VERSION": cupti_version})

    assert run.rows("""
        SELECT name, symbol, end_ns - start_ns, stream, device, grid_x, block_x, registers,
               static_shared_bytes, graph
        FROM kernels ORDER BY correlation LIMIT 1
    """) == [("scale(float*, int)", "_Z5scalePfi", 1000, 13, 0, 20, 128, 32, 128, None)]
    assert run.rows("""
        SELECT direction, bytes, source_memory, destination_memory, destination_device, batch_size
        FROM copies ORDER BY correlation
    """) == [
        ("HtoD", 4000, "pageable", "device", None, 1),
        ("DtoH", 100, "device", "pinned", None, 1),
        ("PtoP", 64, "device", "device", 1, 1),
    ]
    assert run.rows("SELECT bytes, value, end_ns - start_ns FROM memsets") == [(512, 255, 700)]
    assert run.rows("SELECT name, uuid FROM devices") == [
        ("Double GPU", "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f")
    ]
    assert run.report["capture"]["complete"]


PEER_COPIES = """
    import double_cuda as cuda
    cuda.copy(cuda.PTOP, cuda.DEVICE, cuda.DEVICE, 1, call="cudaMemcpyPeer")
    cuda.call("{}")
    cuda.profiler_start()
    cuda.copy(cuda.PTOP, cuda.DEVICE, cuda.DEVICE, 2, call="cudaMemcpyPeer")
    cuda.copy(cuda.DTOH, cuda.DEVICE, cuda.PINNED, 3)
"""


@pytest.mark.parametrize(
    ("call", "options", "sizes"),
    [
        ("cuGraphInstantiateWithFlags", (), [1, 3]),
        ("cuGraphExecUpdate", (), [1, 3]),
        ("cuGraphExecKernelNodeSetParams", ("--calls", "all"), [1, 3]),
        ("cuGraphExecChildGraphNodeSetParams", ("--paused",), [3]),
        ("cuGraphExecDestroy", (), [1, 2, 3]),
    ],
)
def test_peer_copies_are_given_up_once_a_graph_is_made(record, call, options, sizes):
    run = record.python(PEER_COPIES.format(call), *options)

    assert run.value("SELECT list(bytes ORDER BY bytes) FROM copies") == sizes
    assert list(run.problems) == ([] if 2 in sizes else ["missing_peer_copies"])


def test_peer_copies_are_not_mentioned_unless_one_is_missing(make):
    work = [kernel(device, device + 1, device=device) for device in range(2)]
    made = make(work, notes={"peer_copies": "given up"})

    assert (made.notes.keys() - {"no_calls"}, made.problems) == (set(), {})


def test_the_first_lines_say_that_both_sides_are_here(record):
    run = record.python(WORKLOAD)

    assert run.result.stderr.splitlines()[1:4] == [
        "Capture complete. All 4 kernel launches were recorded.",
        "  GPU:  4 kernels, 3 copies and 1 memset on Double GPU",
        "  CPU:  10 CUDA calls",
    ]
    assert run.result.stdout == ""
    scale = by_name(run.report["gpu"])["scale(float*, int)"]
    figures = [scale[f"{each}_ns"] for each in ("total", "mean", "median", "min", "max")]
    assert figures == [9000, 3000, 2000, 1000, 6000]
    assert by_name(run.report["gpu"])["memcpy HtoD"]["bytes_per_s"] == 2_000_000_000
    assert not list(run.path.glob("*/*.log"))


def test_calls_have_the_names_that_the_user_wrote_and_queries_are_left_out(record):
    run = record.python(WORKLOAD)

    assert {row["name"]: row["calls"] for row in run.report["calls"]} == {
        "cudaMalloc": 1, "cudaMemcpy": 1, "cudaMemset": 1, "cudaLaunchKernel": 3,
        "cuLaunchKernel": 1, "cudaMemcpyAsync": 1, "cudaMemcpyPeer": 1, "cudaDeviceSynchronize": 1,
    }  # fmt: skip


def test_all_calls_marks_nested_ones_and_folds_the_start_up_queries(record):
    run = record.python(WORKLOAD, "--calls", "all")

    calls = by_name(run.report["calls"])
    assert calls["(start-up queries)"]["calls"] == 200
    assert calls["cudaGetDevice"]["calls"] == 3
    assert calls["cuLaunchKernel"]["calls"] == 1
    assert "cuGetProcAddress" not in run.text
    assert run.count("calls WHERE nested AND name = 'cuLaunchKernel'") == 3
    assert "failed_call" not in run.findings


def test_no_calls_still_records_the_gpu_and_says_so(record):
    run = record.python(WORKLOAD, "--calls", "none")

    assert (run.count("kernels"), run.count("calls")) == (4, 0)
    assert run.report["capture"]["complete"]
    assert "CUDA calls not recorded" in run.text


def test_a_failed_launch_is_shown_with_its_cause(record):
    run = record.python("import double_cuda as cuda; cuda.launch('_Z3bigv', threads=4096)")

    assert (
        "cudaLaunchKernel of big at program.py:1 failed with cudaErrorInvalidConfiguration: "
        "it asked for 4,096 threads a block, and the limit is 1,024"
    ) in run.text
    assert run.report["capture"]["complete"]


def test_kernels_of_a_graph_are_tied_to_its_launches_and_capture_runs_nothing(record):
    run = record.python("""
        import double_cuda as cuda
        graph = cuda.graph_of(nodes=3)
        for _ in range(10):
            graph.replay()
        cuda.synchronize()
    """)

    assert run.rows("""
        SELECT calls.name, count(*), count(DISTINCT correlation), count(DISTINCT graph_node)
        FROM kernels JOIN calls USING (process, correlation) GROUP BY ALL
    """) == [("cudaGraphLaunch", 30, 10, 3)]
    assert run.report["capture"]["complete"]


def test_eight_threads_of_a_thousand_launches_give_exactly_eight_thousand(record):
    run = record.python("""
        import threading, double_cuda as cuda
        threads = [threading.Thread(target=cuda.launch_many, args=(1000,)) for _ in range(8)]
        for each in threads: each.start()
        for each in threads: each.join()
        cuda.synchronize()
    """)

    assert (
        run.rows("""
        SELECT count(*) FROM kernels JOIN calls USING (process, correlation) GROUP BY thread
    """)
        == [(1000,)] * 8
    )


def test_correlation_ids_keep_rising_when_cuptis_wrap(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.misbehave("next correlation", 2**32 - 2)
        cuda.launch_many(4)
        cuda.synchronize()
    """)

    linked = run.rows("SELECT correlation FROM kernels JOIN calls USING (correlation) ORDER BY ALL")
    assert linked == [(2**32 + step,) for step in (-2, -1, 1, 2)]


def test_waits_and_events_carry_their_streams(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.record_event(99, stream=13)
        cuda.wait_for_event(14, 99)
        cuda.synchronize(14)
    """)

    assert run.rows("SELECT name, stream, event FROM calls ORDER BY start_ns") == [
        ("cudaEventRecord", 13, 99),
        ("cudaStreamWaitEvent", 14, 99),
        ("cudaStreamSynchronize", 14, None),
    ]


def test_work_still_queued_at_exit_is_given_a_moment_to_finish(record):
    run = record.python("import double_cuda as cuda; cuda.launch(ns=50_000_000)")

    assert run.rows("SELECT end_ns - start_ns FROM kernels") == [(50_000_000,)]


def test_child_processes_are_recorded_with_no_flag(record):
    child = record.script("import double_cuda as cuda; cuda.launch_many(5)", "child.py")
    run = record.run(["sh", "-c", '"$0" "$1" && "$0" "$1"', *child])

    assert run.rows("SELECT process, count(*) FROM kernels GROUP BY ALL ORDER BY ALL") == [
        (0, 5),
        (1, 5),
    ]
    assert run.value("SELECT count(DISTINCT pid) FROM processes") == 2


def test_a_log_of_several_segments_is_whole_and_small(record):
    run = record.python("import double_cuda as cuda; cuda.launch_many(300_000); cuda.synchronize()")

    assert len(list(run.path.glob("*-*-*/0*"))) > 1
    assert run.report["capture"]["complete"]
    assert run.count("kernels JOIN calls USING (correlation)") == 300_000
    assert sum(file.stat().st_size for file in run.path.rglob("*")) < 20 * 300_000
