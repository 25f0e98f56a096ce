// Copies a piece and then computes it, on one stream. The fix alternates between two.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  constexpr int kCount = 1 << 24;
  float* host = pinned_floats(kCount);
  float* values[] = {device_floats(kCount), device_floats(kCount)};
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) cudaStreamCreate(&stream);
  for (int piece = 0; piece < 40; ++piece) {
    const int lane = fixed ? piece % 2 : 0;
    cudaMemcpyAsync(values[lane], host, kCount * sizeof(float), cudaMemcpyDefault, streams[lane]);
    scale<<<4096, 256, 0, streams[lane]>>>(values[lane], kCount, 2000);
  }
  return cudaDeviceSynchronize();
}
