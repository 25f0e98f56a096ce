// Waits for every kernel, though the stream already keeps them in order.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  float* values = device_floats(1 << 22);
  for (int i = 0; i < 2000; ++i) {
    scale<<<4096, 256>>>(values, 1 << 22, 100);
    if (!fixed) cudaDeviceSynchronize();
  }
  return cudaDeviceSynchronize();
}
