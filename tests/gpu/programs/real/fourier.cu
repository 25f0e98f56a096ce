// nvcc -lcufft
// Transforms an image back and forth with cuFFT, and never waits between two steps.
#include <cufft.h>

#include "own_clock.cuh"

constexpr int kSide = 4096;

__global__ void damp(cufftComplex* image) {
  cufftComplex& pixel = image[blockIdx.x * blockDim.x + threadIdx.x];
  pixel = {(pixel.x + 1) / (2.0f * kSide * kSide), pixel.y / (2.0f * kSide * kSide)};
}

int main() {
  cufftComplex *image, first;
  cufftHandle plan;
  cudaMalloc(&image, sizeof *image * kSide * kSide);
  cudaMemset(image, 0, sizeof *image * kSide * kSide);
  cufftPlan2d(&plan, kSide, kSide, CUFFT_C2C);
  for (int step = 0; step < 50; ++step) {
    cufftExecC2C(plan, image, image, CUFFT_FORWARD);
    damp<<<kSide * kSide / 256, 256>>>(image);
    cufftExecC2C(plan, image, image, CUFFT_INVERSE);
  }
  cudaMemcpy(&first, image, sizeof first, cudaMemcpyDeviceToHost);
  Clock().print(first.x);
}
