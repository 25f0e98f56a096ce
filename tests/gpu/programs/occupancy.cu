// Launches kernels of many shapes, and prints for each how many blocks the driver says will fit.
#include <cstdio>

template <int kValues>
__global__ void hold(float* out, int steps) {
  float values[kValues];
  for (int i = 0; i < kValues; ++i) values[i] = i + threadIdx.x;
  for (int step = 0; step < steps; ++step) {
    for (int i = 0; i < kValues; ++i) values[i] = values[i] * values[(i + 1) % kValues] + out[i];
  }
  for (int i = 0; i < kValues && steps; ++i) out[i] = values[i];
}

int main() {
  for (const auto kernel : {hold<2>, hold<24>, hold<50>, hold<90>}) {
    for (const int carveout : {-1, 25}) {
      cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveout);
      for (const int threads : {32, 96, 160, 256}) {
        for (const int shared : {0, 5000, 20000, 48 << 10}) {
          int blocks = 0;
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared);
          kernel<<<1, threads, shared>>>(nullptr, 0);
          std::printf("%d\n", blocks);
        }
      }
    }
  }
  return cudaDeviceSynchronize();
}
