// At the peak the device holds 10 + 20 + 5 MiB. The 20 MiB, and 1 MiB of pinned memory, are leaked.
int main() {
  constexpr size_t kMiB = 1 << 20;
  void *first, *leaked, *pooled, *late, *pinned, *leaked_pinned;
  cudaMalloc(&first, 10 * kMiB);
  cudaMalloc(&leaked, 20 * kMiB);  // leak
  cudaMallocAsync(&pooled, 5 * kMiB, 0);
  cudaFreeAsync(pooled, 0);
  cudaDeviceSynchronize();
  cudaFree(first);
  cudaMalloc(&late, 12 * kMiB);
  cudaFree(late);
  cudaMallocHost(&pinned, 2 * kMiB);
  cudaMallocHost(&leaked_pinned, kMiB);
  return cudaFreeHost(pinned);
}
