// Kernels whose traffic and arithmetic are known. It prints what they computed in place.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>

constexpr int kCount = 1 << 26;

__global__ void saxpy(float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}

__global__ void polynomial(float* values) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = values[i];
#pragma unroll 64
  for (int step = 0; step < 1024; ++step) value = value * 0.5f + 1;
  values[i] = value;
}

__global__ void fill(float* values, float value) {
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

int main(int count, char** arguments) {
  const int launches = count > 1 ? atoi(arguments[1]) : 1;
  float *x, *y;
  cudaMalloc(&x, kCount * sizeof(float));
  cudaMalloc(&y, kCount * sizeof(float));
  fill<<<kCount / 256, 256>>>(x, 1);
  cudaMemset(y, 0, kCount * sizeof(float));

  nvtxRangePushA("both arrays");
  for (int launch = 0; launch < launches; ++launch) saxpy<<<kCount / 256, 256>>>(2, x, y);
  nvtxRangePop();
  nvtxRangePushA("one array");
  polynomial<<<kCount / 256, 256>>>(x);
  nvtxRangePop();

  float last;
  cudaMemcpy(&last, y + kCount - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("%g\n", last);
}
