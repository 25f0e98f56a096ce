from tests.building import TESTS, build, cxx_flags
from tests.running import by_name


def test_every_form_in_nvidias_headers_is_recorded(record):
    program = build("nvtx_forms", [TESTS / "programs/nvtx_forms.cpp"], *cxx_flags(), "-ldl")
    run = record.run([program])

    assert run.result.stdout == "0 1 0 -1\n"
    assert run.rows("""
        SELECT name, kind, domain, depth, end_ns >= start_ns FROM ranges ORDER BY start_ns
    """) == [
        ("outer", "push", None, 0, True),
        ("wide é世😀", "push", None, 1, True),
        ("registered", "push", "library", 0, True),
        ("across threads", "start", None, None, True),
        ("mark", "mark", None, None, True),
        ("(unnamed)", "mark", None, None, True),
        ("never popped", "push", None, 0, None),
    ]
    assert run.rows("SELECT name, system_name FROM threads WHERE name IS NOT NULL") == [
        ("main thread", "nvtx_forms")
    ]


def test_every_form_that_takes_a_payload_is_recorded(record):
    flags = (*cxx_flags(), "-ldl")
    run = record.run([build("nvtx_payloads", [TESTS / "programs/nvtx_payloads.cpp"], *flags)])

    assert run.result.stdout == "1\n"
    assert run.rows(
        "SELECT name, kind, depth, end_ns >= start_ns FROM ranges ORDER BY start_ns"
    ) == [
        ("init", "push", 0, True),
        ("pushed", "push", 0, True),
        ("started", "start", None, True),
        ("marked", "mark", None, True),
    ]


def test_pythons_nvtx_is_recorded_from_before_the_first_cuda_call(record):
    run = record.python("""
        import nvtx, double_cuda as cuda
        with nvtx.annotate("before CUDA", payload=1.5):
            pass
        with nvtx.annotate("step"):
            cuda.launch(ns=1000)
            with nvtx.annotate("inner", domain="model", color="red", category="x"):
                cuda.launch(ns=20_000)
                cuda.memset(8, 0, ns=300)
        cuda.launch(ns=4_000_000)
        cuda.synchronize()
    """)

    ranges = by_name(run.report["ranges"])
    assert {name: row["gpu_ns"] for name, row in ranges.items()} == {
        "before CUDA": 0,
        "step": 21_300,
        "inner": 20_300,
    }
    assert ranges["inner"]["domain"] == "model"


def test_a_range_does_not_get_what_another_thread_launched(record):
    run = record.python("""
        import threading, nvtx, double_cuda as cuda
        whole = nvtx.start_range("any thread")
        with nvtx.annotate("this thread"):
            cuda.launch(ns=1000)
            other = threading.Thread(target=cuda.launch, kwargs={"ns": 20_000})
            other.start(), other.join()
        nvtx.end_range(whole)
    """)

    gpu_ns = {row["name"]: row["gpu_ns"] for row in run.report["ranges"]}
    assert gpu_ns == {"this thread": 1000, "any thread": 21_000}


def test_streams_and_devices_take_their_names(record, double, tmp_path):
    source = tmp_path / "names.cpp"
    source.write_text("""
        #include <nvtx3/nvToolsExtCudaRt.h>
        extern "C" void double_init();
        int main() {
          double_init();
          nvtxNameCudaStreamA(cudaStream_t(13), "first name");
          nvtxNameCudaStreamW(cudaStream_t(13), L"uploads");
          nvtxNameCudaDeviceA(0, "trainer");
        }
    """)
    program = build(
        "names", [source], *cxx_flags(), double / "libcuda.so.1", "-ldl", folder=tmp_path
    )
    run = record.run([program])

    assert run.rows("SELECT stream, name FROM streams") == [(13, "uploads")]
    assert run.rows("SELECT name, label FROM devices") == [("Double GPU", "trainer")]
