"""Uses the library from PyTorch, CuPy and Triton, and prints each result as a line of JSON."""

import json
import statistics
import time

import cupy
import torch
import triton
import triton.language as tl

import gputime

SPIN_NS = 20_000
x = torch.zeros(1024, device="cuda")


def say(**results):
    print(json.dumps(results), flush=True)


def launch_ns():
    def once():
        began = time.perf_counter_ns()
        for _ in range(2000):
            x.add_(1)
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - began) / 2000

    return statistics.quantiles([once() for _ in range(60)], n=10)[0]


def torch_profiler_kernels():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        for _ in range(5):
            x.add_(1)
        torch.cuda.synchronize()
        try:
            with gputime.record():
                say(refusal=None)
        except gputime.GputimeError as error:
            say(refusal=error.cause)
    return sum(each.count for each in theirs.key_averages() if "elementwise" in each.key)


x.add_(1)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(3):
        x.add_(1)
graph.replay()
before_ns = launch_ns()
counts = []
for round in range(20):
    with gputime.record() as profile:
        graph.replay()
        for _ in range(round):
            x.add_(1)
    counts.append(len(profile.kernels))
say(counts=counts, problems=[each.message for each in profile.report.capture.problems])
say(before_ns=before_ns, after_ns=launch_ns())

SPIN = f"""extern "C" __global__ void spin() {{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < {SPIN_NS});
}}"""
cupy_spin = cupy.RawKernel(SPIN, "spin")
say(cupy=gputime.bench(lambda: cupy_spin((1,), (1,), ())).median_ns)
say(cold=gputime.bench(lambda: cupy_spin((1,), (1,), ()), cold_cache=True).median_ns)
cycles = SPIN_NS * cupy.cuda.Device().attributes["ClockRate"] // 10**6
say(torch=gputime.bench(lambda: torch.cuda._sleep(cycles)).median_ns)


@triton.jit
def triton_spin(ns: tl.constexpr):
    start = tl.extra.cuda.globaltimer()
    while tl.extra.cuda.globaltimer() - start < ns:
        pass


say(triton=gputime.bench(lambda: triton_spin[(1,)](SPIN_NS, num_warps=1)).median_ns)
say(torch_profiler=torch_profiler_kernels())
