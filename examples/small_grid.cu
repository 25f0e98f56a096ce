// Runs four blocks, which leaves most multiprocessors empty.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  float* values = device_floats(1 << 22);
  for (int i = 0; i < 20; ++i) scale<<<fixed ? 4096 : 4, 256>>>(values, 1 << 22, 100);
  return cudaDeviceSynchronize();
}
