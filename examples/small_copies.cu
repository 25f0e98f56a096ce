// Uploads a matrix row by row. The fix uploads it whole.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  constexpr int kRows = 4096, kColumns = 256;
  float* host = pinned_floats(kRows * kColumns);
  float* values = device_floats(kRows * kColumns);
  const int piece = fixed ? kRows * kColumns : kColumns;
  for (int at = 0; at < kRows * kColumns; at += piece) {
    cudaMemcpy(values + at, host + at, piece * sizeof(float), cudaMemcpyHostToDevice);
  }
  scale<<<4096, 256>>>(values, kRows * kColumns, 1);
  return cudaDeviceSynchronize();
}
