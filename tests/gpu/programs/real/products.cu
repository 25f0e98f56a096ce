// nvcc -lcublas
// Multiplies fp16 matrices with cuBLAS, while another stream uploads the next from pinned memory.
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <cstring>

constexpr int kSide = 8192, kRows = 4096, kLayers = 6;

int main() {
  constexpr size_t kBatchBytes = sizeof(half) * kSide * kRows;
  half *host, *weights, *batches[2], *scratch[2];
  cudaStream_t streams[2];
  cublasHandle_t handles[2];
  cudaMallocHost(&host, kBatchBytes);
  std::memset(host, 0, kBatchBytes);
  cudaMalloc(&weights, sizeof(half) * kSide * kSide);
  cudaMemset(weights, 0, sizeof(half) * kSide * kSide);
  for (int lane = 0; lane < 2; ++lane) {
    cudaMalloc(&batches[lane], kBatchBytes), cudaMalloc(&scratch[lane], kBatchBytes);
    cudaStreamCreate(&streams[lane]);
    cublasCreate(&handles[lane]);
    cublasSetStream(handles[lane], streams[lane]);
  }
  const float one = 1, zero = 0;
  for (int batch = 0; batch < 60; ++batch) {
    const int lane = batch % 2;
    half *from = batches[lane], *to = scratch[lane];
    cudaMemcpyAsync(from, host, kBatchBytes, cudaMemcpyDefault, streams[lane]);
    for (int layer = 0; layer < kLayers; ++layer) {
      cublasGemmEx(handles[lane], CUBLAS_OP_T, CUBLAS_OP_N, kSide, kRows, kSide, &one, weights,
                   CUDA_R_16F, kSide, from, CUDA_R_16F, kSide, &zero, to, CUDA_R_16F, kSide,
                   CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      half* const last = from;
      from = to, to = last;
    }
  }
  return cudaDeviceSynchronize();
}
