// Usage: saxpy LAUNCHES   prints the time of each but the first, which bears the set-up
#include <chrono>
#include <cstdio>
#include <cstdlib>

constexpr int kCount = 1 << 26;

__global__ void saxpy(float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] += a * x[i];
}

int main(int, char** arguments) {
  const int launches = atoi(arguments[1]);
  float* values;
  cudaMalloc(&values, 2 * kCount * sizeof(float));
  const auto run = [&](int count) {
    while (count--) saxpy<<<kCount / 256, 256>>>(2, values, values + kCount);
    cudaDeviceSynchronize();
    return std::chrono::steady_clock::now();
  };
  const auto start = run(1);
  printf("ns a launch: %f\n", double((run(launches - 1) - start).count()) / (launches - 1));
  return cudaGetLastError();
}
