// Asks for more threads than a block can have, and never checks.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  float* values = device_floats(4096);
  scale<<<fixed ? 16 : 1, fixed ? 256 : 4096>>>(values, 4096, 1);
  cudaDeviceSynchronize();
  std::puts("done");
}
