#include "spin.cuh"

template <int kNs>
__global__ void templated() {
  for (const auto start = gpu_now_ns(); gpu_now_ns() - start < kNs;) {
  }
}

void helper() {
  templated<2000><<<1, 1>>>();  // second
  cudaGetLastError();           // or the launch would be a tail call, and leave no frame
}

int main() {
  spin<<<1, 1>>>(3'000'000);  // first
  helper();
  helper();
  return cudaDeviceSynchronize();
}
