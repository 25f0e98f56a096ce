import pytest

from tests.running import flat, gputime

SEQUENCE = """
    import double_cuda as cuda
    cuda.allocate(0x1000, 1000)
    cuda.allocate(0x2000, 2000)  # line 4, never freed
    cuda.allocate(0x3000, 500, pool=4096)
    cuda.free(0x3000, 500)
    cuda.free(0x1000, 1000)
    cuda.allocate(0x1000, 1200)
    cuda.free(0x1000, 1200)
    cuda.allocate(0x9000, 64, cuda.PINNED)
    cuda.free(0x9000, 64, cuda.PINNED)
    cuda.launch()
"""
MANAGED = """
    import double_cuda as cuda
    cuda.allocate(0x200000, 8192, cuda.MANAGED)
    cuda.managed(cuda.CPU_FAULT, 0x200000, 0x7F00DEAD)
    cuda.launch("touch", 200_000_000)
    cuda.managed(cuda.GPU_FAULT, 0x200000, 30, ns=20_000_000)
    cuda.managed(cuda.HTOD, 0x200000, 8192, ns=5_000_000, flags=2)
    cuda.synchronize()
    cuda.managed(cuda.CPU_FAULT, 0x201000, 0x7F00DEAD)
    cuda.managed(cuda.DTOH, 0x201000, 4096, ns=1000, flags=3)
    cuda.free(0x200000, 8192, cuda.MANAGED)
"""


def holders(rows):
    return [(each["line"], each["bytes"]) for each in rows]


@pytest.mark.parametrize("cupti_version", ["18", "130001"])
def test_a_known_sequence_gives_the_exact_peak_and_leak_by_line(record, cupti_version):
    run = record.python(SEQUENCE, env={"DOUBLE_CUPTI_VERSION": cupti_version})

    device, pinned = run.report["memory"]
    assert (device["peak_bytes"], device["pool_peak_bytes"], device["allocations"]) == (
        3500,
        4096,
        4,
    )
    assert holders(device["at_peak"]) == [(4, 2000), (3, 1000), (5, 500)]
    assert holders(device["never_freed"]) == [(4, 2000)]
    assert (pinned["peak_bytes"], pinned["never_freed_bytes"]) == (64, 0)
    assert "Peak memory: 3.50 kB on the GPU and 64 B pinned; 2.00 kB was never freed." in run.text
    assert "Never freed 2.00 kB 1 program.py:4" in flat(
        gputime("report", run.path, "--rows", 0).stdout
    )


def test_a_program_with_none_of_this_has_no_extra_section(record):
    run = record.python(SEQUENCE)

    assert (run.report["unified_memory"], run.report["openacc"]) == (None, [])
    assert not any(title in run.text for title in ("Unified", "OpenACC", "Stalled", "live at"))


def test_nothing_is_called_a_leak_after_an_early_end(record):
    run = record.python(f"{SEQUENCE}\n    import os, time; time.sleep(1); os._exit(0)")

    assert run.report["memory"][0]["peak_bytes"] == 3500
    assert run.report["memory"][0]["never_freed_bytes"] is None


def test_a_reset_frees_everything(record):
    run = record.python(
        f"{SEQUENCE}\n    cuda.call('cudaDeviceReset'); cuda.allocate(0x5000, 3000)"
    )

    assert run.report["memory"][0]["peak_bytes"] == 3500
    assert run.report["memory"][0]["never_freed_bytes"] == 3000


def test_a_frameworks_cache_is_not_a_leak(record, double, tmp_path):
    (tmp_path / "libc10_cuda.so").write_bytes((double / "libnvidia-ml.so.1").read_bytes())

    run = record.python(f"\n    import ctypes; ctypes.CDLL('./libc10_cuda.so'){SEQUENCE}")

    assert run.report["memory"][0]["never_freed_bytes"] is None
    assert "reserved by PyTorch's allocator" in run.text


def test_migrations_and_faults_are_tied_to_their_kernel_and_allocation(record):
    run = record.python(MANAGED)

    unified = run.report["unified_memory"]
    assert [
        (each["direction"], each["cause"], each["bytes"], each["total_ns"])
        for each in unified["migrations"]
    ] == [
        ("HtoD", "page fault", 8192, 5_000_000),
        ("DtoH", "prefetch", 4096, 1000),
    ]
    assert [tuple(each.values()) for each in unified["faults"]] == [
        ("GPU page fault", 1, 30, 20_000_000),
        ("CPU page fault", 2, 2, None),
    ]
    assert [tuple(each.values()) for each in unified["kernels"]] == [
        ("touch", 1, 200_000_000, 25_000_000, 1, 8192)
    ]
    assert [tuple(each.values()) for each in unified["allocations"]] == [
        ("program.py:3", 1, 8192, 8192, 4096, 1, 2, 0)
    ]
    parts = run.report["accounting"][0]["parts"]
    assert (parts["kernels"], parts["copies"]) == (200_000_000, 1000)
    assert run.findings["page_faults"]["at_stake_ns"] == 25_000_000
    assert "Of the kernel time, 25.0 ms is waiting for managed memory." in run.text
    assert "100.0% 200 ms" in run.text
    assert run.report["capture"]["complete"]


def test_windows_keep_their_own_migrations_and_close_without_a_stall(record):
    source = """
        import double_cuda as cuda, nvtx
        cuda.launch()
        for size in range(1, 9):
            with nvtx.annotate("wanted" if size % 2 else "other"):
                cuda.managed(cuda.HTOD, 0x200000, size, ns=1000, flags=2)
    """
    run = record.python(source, "--range", "wanted", env={"DOUBLE_SAYS_WHEN_IT_STALLS": "1"})

    assert run.rows("SELECT bytes FROM copies ORDER BY start_ns") == [(1,), (3,), (5,), (7,)]
    assert "stall" not in run.result.stderr


def test_a_platform_with_no_counters_says_so_only_to_programs_with_managed_memory(record):
    managed, plain = (
        record.python(each, env={"DOUBLE_NO_UNIFIED_MEMORY": "1"}) for each in (MANAGED, SEQUENCE)
    )

    assert "migrations and page faults" in managed.notes["no_unified_memory_counters"]["message"]
    assert managed.report["unified_memory"] is None
    assert plain.notes == {}


@pytest.mark.parametrize("parameters", ["number, frame", "*arguments"])
def test_a_signal_handlers_exception_reaches_the_program_through_the_hook(record, parameters):
    run = record.python(f"""
        import signal, sys, time, double_cuda as cuda
        def time_out({parameters}):
            raise TimeoutError
        def interrupt_the_hook(frame, *_):
            if frame.f_code.co_filename.endswith("memory_hook.py"):
                signal.raise_signal(signal.SIGALRM)
        signal.signal(signal.SIGALRM, time_out)
        sys.setprofile(interrupt_the_hook)
        try:
            cuda.allocate(0x1000, 1000)
            time.sleep(0.1)
        except TimeoutError:
            print("timed out")
    """)

    assert run.result.stdout == "timed out\n"


def test_the_hooks_own_exception_does_not_reach_the_program(record):
    run = record.python("""
        import sys, time, double_cuda as cuda
        sys.modules["atexit"] = None
        cuda.allocate(0x1000, 1000)
        time.sleep(0.1)
        print("unharmed")
    """)

    assert run.result.stdout == "unharmed\n"
