// Allocates and frees its scratch memory in every step. The fix keeps it.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  constexpr int kCount = 1 << 24;
  float* kept = fixed ? device_floats(kCount) : nullptr;
  for (int step = 0; step < 200; ++step) {
    float* scratch = fixed ? kept : device_floats(kCount);
    scale<<<4096, 256>>>(scratch, kCount, 100);
    if (!fixed) cudaFree(scratch);
  }
  return cudaDeviceSynchronize();
}
