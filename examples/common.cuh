// Each example has one flaw. Run it as it is, and then with the argument `fixed`.
#pragma once

#include <cstdio>

__global__ void scale(float* values, int count, int repeats) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    float value = values[i];
    for (int repeat = 0; repeat < repeats; ++repeat) value = value * 0.999f + 1;
    values[i] = value;
  }
}

inline float* device_floats(size_t count) {
  float* values;
  cudaMalloc(&values, count * sizeof(float));
  return values;
}

inline float* pinned_floats(size_t count) {
  float* values;
  cudaMallocHost(&values, count * sizeof(float));
  return values;
}
