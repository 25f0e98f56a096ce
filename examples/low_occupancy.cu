// Reserves far more shared memory than it needs, so few blocks fit on a multiprocessor.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  float* values = device_floats(1 << 24);
  for (int i = 0; i < 50; ++i) scale<<<8192, 64, fixed ? 0 : 48 << 10>>>(values, 1 << 24, 100);
  return cudaDeviceSynchronize();
}
