#pragma once

__device__ inline unsigned long long gpu_now_ns() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

__global__ void spin(unsigned long long ns) {
  const unsigned long long start = gpu_now_ns();
  while (gpu_now_ns() - start < ns) {
  }
}
