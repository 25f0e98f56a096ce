// Steps of which one part has a flaw. Usage: partly_flawed FINDING [fixed]
#include <string>

#include "counted.cuh"
#include "spin.cuh"

__global__ void relax(float* values, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    values[i] = 0.5f * values[i] + 1;
}

int main(int count, char** arguments) {
  const std::string flaw = arguments[1];
  const bool fixed = count > 2;
  constexpr int kCount = 1 << 22, kRows = 100, kRow = 256;
  float *host = new float[kCount](), *values;
  if (fixed || flaw != "pageable_copies") CHECK(cudaMallocHost(&host, kCount * sizeof(float)));
  CHECK(cudaMalloc(&values, kCount * sizeof(float)));
  for (int step = 0; step < 40; ++step) {
    if (flaw == "pageable_copies") {
      CHECK(cudaMemcpy(values, host, kCount * sizeof(float), cudaMemcpyDefault));
    } else if (flaw == "small_copies") {
      const int piece = fixed ? kRows * kRow : kRow;
      for (int at = 0; at < kRows * kRow; at += piece)
        CHECK(cudaMemcpy(values + at, host + at, piece * sizeof(float), cudaMemcpyDefault));
    } else {
      relax<<<fixed ? 4096 : 8, 256>>>(values, kCount);
    }
    spin<<<1024, 256>>>(3'000'000);
    CHECK(cudaDeviceSynchronize());
  }
}
