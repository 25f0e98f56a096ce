import os
import shutil

import pytest

from tests.building import BUILD, DOUBLE, TESTS, build, build_collector, build_double, cxx_flags

OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0",  # the collector frees nothing at exit, on purpose
    # GCC 12's crashes when it intercepts TLS, and the program may exit before it joins a thread.
    "TSAN_OPTIONS": "die_after_fork=0 halt_on_error=1 intercept_tls_get_addr=0 report_thread_leaks=0"
    f" suppressions='{TESTS}/recording/tsan.supp'",
    "UBSAN_OPTIONS": "halt_on_error=1",
}


def forking_threads(double, *flags, folder=BUILD):
    source = TESTS / "programs/forking_threads.cpp"
    links = (double / "libcuda.so.1", "-ldl")
    return build(
        "forking_threads", [source], *cxx_flags(), f"-I{DOUBLE}", *flags, *links, folder=folder
    )


def random_payloads(double, *flags, folder=BUILD):
    links = (double / "libnccl.so.2", double / "libcuda.so.1")
    source = TESTS / "programs/random_payloads.cpp"
    return build("random_payloads", [source], *cxx_flags(), *flags, *links, folder=folder)


def test_random_payloads_cost_no_range_and_no_report(record, double):
    run = record.run([random_payloads(double), 2000])

    assert run.count("ranges WHERE name = 'ncclAllReduce' AND end_ns NOT NULL") == 2000
    assert run.count("collectives") <= run.count("collective_calls") > 0


def test_children_forked_under_busy_threads_record_and_exit(record, double):
    run = record.run([forking_threads(double)], env={"CHILDREN_RECORD": "1"})

    assert run.count("ranges WHERE name = 'in a child'") == 8
    assert run.count("processes WHERE ended") == 9
    assert run.value("SELECT count(*) - count(DISTINCT correlation) FROM kernels") == 0


@pytest.mark.skipif(not os.environ.get("TEST_SANITIZERS"), reason="slow; set TEST_SANITIZERS=1")
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_the_collector_is_clean(record, sanitizer):
    flag, folder = f"-fsanitize={sanitizer}", BUILD / sanitizer.partition(",")[0]
    double = build_double(flag, folder=folder)
    collector = build_collector(flag, folder=folder)

    # Only the program gets the sanitized libraries: the launcher's Python cannot load them.
    swapped = [f"{name}={collector}" for name in ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")]
    swapped += [f"GPUTIME_CUPTI={double}/libcupti.so.13", f"LD_LIBRARY_PATH={double}"]
    # Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
    fixed_addresses = ["setarch", "-R"] if shutil.which("setarch") else []
    program = [*fixed_addresses, "env", *swapped, forking_threads(double, flag, folder=folder)]
    everything = ["--paused", "--calls", "all", "--stacks", "native", "--max-size", "1GB"]
    for options in ([], everything, ["--metrics", "ipc"], ["--sample-gpu"]):
        run = record.run(program, *options, env=OPTIONS | {"DOUBLE_COUNTERS": "1"})

        assert "Sanitizer" not in run.result.stderr
        assert "runtime error" not in run.result.stderr
        assert run.count("kernels") > 100

    fuzzed = record.run(
        [*program[:-1], random_payloads(double, flag, folder=folder), 5000], env=OPTIONS
    )
    assert "Sanitizer" not in fuzzed.result.stderr
    assert fuzzed.count("collective_calls") > 0
