// Kernels that count themselves on the GPU, so that a test knows how many really ran.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "spin.cuh"

#define CHECK(call)                                                                \
  if (const int error = (call)) {                                                  \
    std::fprintf(stderr, "%s gave error %d at line %d\n", #call, error, __LINE__); \
    std::exit(1);                                                                  \
  }

__device__ unsigned kernels_run;

__device__ inline void count_kernel(unsigned long long ns = 0) {
  if (blockIdx.x == 0 && threadIdx.x == 0) atomicAdd(&kernels_run, 1);
  for (const unsigned long long start = gpu_now_ns(); gpu_now_ns() - start < ns;) {
  }
}

__global__ void counted(unsigned long long ns) { count_kernel(ns); }

inline void print_kernels_run() {
  unsigned count;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&count, kernels_run, sizeof count));
  std::printf("%u\n", count);
}
