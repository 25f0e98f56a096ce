// A kernel touches managed memory that is still on the host. The fix prefetches it.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  constexpr int kCount = 1 << 20;
  constexpr size_t kBytes = kCount * sizeof(float);
  float* values;
  cudaMallocManaged(&values, kBytes);
  for (int i = 0; i < kCount; ++i) values[i] = i;
#if CUDART_VERSION >= 13000
  if (fixed) cudaMemPrefetchAsync(values, kBytes, {cudaMemLocationTypeDevice, 0}, 0);
#else
  if (fixed) cudaMemPrefetchAsync(values, kBytes, 0);
#endif
  scale<<<4096, 256>>>(values, kCount, 1);
  cudaDeviceSynchronize();

  double sum = 0;
  for (int i = 0; i < kCount; ++i) sum += values[i];
  printf("%g\n", sum);
  return cudaFree(values);
}
