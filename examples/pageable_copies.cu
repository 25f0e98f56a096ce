// Copies from ordinary memory, which the driver must first stage. The fix pins it.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  constexpr int kCount = 1 << 24;
  float* host = fixed ? pinned_floats(kCount) : new float[kCount]();
  float* values = device_floats(kCount);
  for (int i = 0; i < 20; ++i) {
    cudaMemcpy(values, host, kCount * sizeof(float), cudaMemcpyHostToDevice);
  }
  scale<<<4096, 256>>>(values, kCount, 1);
  return cudaDeviceSynchronize();
}
