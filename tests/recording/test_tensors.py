"""Running out of memory, growing, and `--memory`, through the real collector."""

import textwrap

import pytest

from tests.building import BUILD, TESTS, build, cxx_flags
from tests.running import flat, gputime, line_of

MB = 10**6
PYTORCH = """
    import ctypes, itertools, os, sys
    import double_cuda as cuda
    cuda.init()
    cache = ctypes.CDLL(os.environ["ALLOCATOR"])
    cache.change_block.argtypes, cache.peak_bytes.restype = (ctypes.c_uint64, ctypes.c_int64), ctypes.c_size_t
    cuda.allocate(1 << 40, 900 * 10**6)
    addresses = itertools.count(1 << 40, 512)
    weights = cache.change_block(next(addresses), 100 * 10**6)
    for step in range(12):
        cache.change_block(1 << 39, 50 * 10**6)  # activation
        cache.change_block(next(addresses), 10 * 10**6)  # output
        cuda.launch("forward", 1_000_000)
        cache.change_block(1 << 39, -50 * 10**6)
        cuda.copy(cuda.DTOH, cuda.DEVICE, cuda.PINNED, 4)
    if not os.fork():
        cache.change_block(1 << 40, -100 * 10**6)
        sys.exit()
    os.wait()
    print(cache.peak_bytes(), cache.count_reports())
"""
CUPY = """
    import sys, types
    import double_cuda as cuda
    cuda.init()
    hooks = []
    class MemoryHook:
        def __enter__(self):
            hooks.append(self)
    sys.modules["cupy.cuda.memory_hook"] = types.SimpleNamespace(MemoryHook=MemoryHook)
    cuda.allocate(0x1000, 9000)
    cuda.launch()
    (hook,) = hooks
    hook.malloc_postprocess(device_id=0, size=1, mem_size=512, mem_ptr=0x1000, pmem_id=1)  # first
    hook.malloc_postprocess(device_id=0, size=2000, mem_size=2048, mem_ptr=0x2000, pmem_id=2)  # second
    hook.free_preprocess(device_id=0, mem_size=2048, mem_ptr=0x2000, pmem_id=2)
    hook.malloc_postprocess(device_id=0, size=1000, mem_size=1024, mem_ptr=0x2000, pmem_id=3)
    hook.malloc_postprocess(device_id=0, size=10**12, mem_size=10**12, mem_ptr=0, pmem_id=0)
"""
LEAKING = """
    import double_cuda as cuda
    cuda.allocate(1 << 40, 500 * 10**6)  # weights
    for step in range(12):
        cuda.allocate(step + 1 << 30, 20 * 10**6)  # output
        cuda.launch("forward", 1_000_000)
        cuda.copy(cuda.DTOH, cuda.DEVICE, cuda.PINNED, 4)
        if not LEAKS:
            cuda.free(step + 1 << 30, 20 * 10**6)
"""
# The class's module and name, its message, and the size that it asks for.
ERRORS = {
    "PyTorch": (
        "torch", "OutOfMemoryError",
        "CUDA out of memory. Tried to allocate 2.50 GiB. GPU 0 has a total capacity of 79.11 GiB", 5 << 29,
    ),
    "old PyTorch": ("builtins", "RuntimeError", "CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0", 20 << 20),
    "CuPy": ("cupy.cuda.memory", "OutOfMemoryError", "Out of memory allocating 8,000,000 bytes (allocated", 8 * MB),
    "JAX": ("jax.errors", "JaxRuntimeError", "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 96B.", 96),
}  # fmt: skip


def raising(module, name, message):
    return f"    raise type({name!r}, (RuntimeError,), {{'__module__': {module!r}}})({message!r})\n"


def line(record, text):
    return f"program.py:{line_of(record.folder / 'program.py', text)}"


@pytest.fixture(params=["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt"])
def allocator(request):
    source, folder = (
        [TESTS / "programs/caching_allocator.cpp"],
        BUILD / f"allocator{request.param[-4:]}",
    )
    flags = (*cxx_flags(), "-shared", "-fPIC")
    profiler = build("libc10.so", source, *flags, "-DPROFILER", folder=folder)
    return {
        "ALLOCATOR": str(
            build("libc10_cuda.so", source, *flags, request.param, profiler, folder=folder)
        )
    }


def test_the_peak_is_the_allocators_and_a_leak_is_traced_to_its_line(record, allocator):
    run = record.python(PYTORCH, "--memory", env=allocator)

    peak_bytes, reports = map(int, run.result.stdout.split())
    (memory,) = run.report["tensor_memory"]
    assert (memory["peak_bytes"], memory["reserved_peak_bytes"]) == (peak_bytes, 900 * MB)
    assert reports == run.count("tensor_events") == 37
    assert [(each["name"], each["bytes"]) for each in memory["by_line"]] == [
        (line(record, "# output"), 120 * MB),
        (line(record, "weights ="), 100 * MB),
        (line(record, "# activation"), 50 * MB),
    ]
    assert [(each["name"], each["bytes"]) for each in memory["surviving"]] == [
        (line(record, "# output"), 10 * MB)
    ]
    growth = run.findings["memory_growth"]
    assert (growth["place"], growth["evidence"]["growth_bytes_per_step"]) == (
        line(record, "# output"),
        10 * MB,
    )
    assert "Tensors took at most 270 MB." in run.text
    assert run.problems == {}


def test_pytorch_is_left_alone_without_the_option(record, allocator):
    run = record.python(PYTORCH, env=allocator)

    assert (run.count("tensors"), run.report["tensor_memory"]) == (0, [])


def test_cupys_arrays_are_recorded_through_its_hook(record):
    (memory,) = record.python(CUPY, "--memory").report["tensor_memory"]

    assert (memory["tensors"], memory["peak_bytes"]) == (3, 2560)
    assert [each["name"] for each in memory["by_line"]] == [
        line(record, "# second"),
        line(record, "# first"),
    ]


def test_memory_says_when_it_saw_nothing_and_needs_stacks(record):
    assert (
        "no_tensors" in record.python("import double_cuda; double_cuda.launch()", "--memory").notes
    )
    refused = gputime("--memory", "--stacks", "none", "true")
    assert (refused.returncode, "Drop --stacks none" in flat(refused.stderr)) == (125, True)


def test_growth_is_found_with_default_options_and_is_gone_when_mended(record):
    leaking = record.python(LEAKING.replace("LEAKS", "True"))

    top = leaking.report["findings"][0]
    assert (top["id"], top["place"]) == ("memory_growth", line(record, "# output"))
    assert top["evidence"]["growth_bytes_per_step"] == 20 * MB
    assert "memory_growth" not in record.python(LEAKING.replace("LEAKS", "False")).findings


@pytest.mark.parametrize("framework", ERRORS)
def test_a_frameworks_error_is_the_first_finding_though_no_call_failed(record, framework):
    *error, requested_bytes = ERRORS[framework]
    run = record.python(LEAKING.replace("LEAKS", "True") + raising(*error), status=1)

    top = run.report["findings"][0]
    assert (top["id"], top["place"]) == ("out_of_memory", line(record, "raise"))
    assert top["evidence"] == {
        "requested_bytes": requested_bytes,
        "live_bytes": 740 * MB,
        "largest_holder": line(record, "# weights"),
        "growth_bytes_per_step": 20 * MB,
        "growing_line": line(record, "# output"),
    }
    assert "memory_growth" not in run.findings


@pytest.mark.parametrize(
    "ending",
    [
        f"    try:\n{textwrap.indent(raising(*ERRORS['PyTorch'][:3]), '    ')}    except RuntimeError: exit(1)\n",
        "    raise MemoryError('out of memory')\n",
        raising("pyarrow", "OutOfMemoryError", "malloc failed"),
        "    raise type('Odd', (Exception,), {'__str__': None})\n",
    ],
    ids=["handled", "the CPU's memory", "another library", "no message"],
)
def test_other_errors_are_not_taken_for_it(record, ending):
    run = record.python(LEAKING.replace("LEAKS", "False") + ending, status=1)

    assert "out_of_memory" not in run.findings
    assert "memory_hook" not in run.result.stderr


def test_a_refused_call_gives_its_size_unless_the_program_got_over_it(record):
    refused = LEAKING.replace("LEAKS", "False") + "    cuda.refuse_memory(90 * 10**9)\n"

    findings = record.python(refused).findings
    assert "failed_call" not in findings
    assert findings["out_of_memory"]["message"] == (
        f"The GPU ran out of memory at {line(record, 'refuse')}, asking for 90.0 GB with 520 MB in use. "
        f"The most was allocated: 500 MB at {line(record, '# weights')} and 20.0 MB at {line(record, '# output')}."
    )
    findings = record.python(refused + "    cuda.allocate(0x1000, 1000)\n").findings
    assert ("failed_call" in findings, "out_of_memory" in findings) == (True, False)
