// nvcc -lcuda
// Waits for ten kernels of 20 ms, without cudaDeviceSynchronize, in the way that the argument
// names.
#include <cuda.h>

#include <atomic>
#include <string>

#include "counted.cuh"

int main(int, char** arguments) {
  const std::string way = arguments[1];
  cudaStream_t stream;
  cudaEvent_t event;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreate(&event));
  for (int kernel = 0; kernel < 10; ++kernel) {
    counted<<<132, 32, 0, stream>>>(20'000'000);
    CHECK(cudaEventRecord(event, stream));
    std::atomic<bool> is_done{false};
    if (way == "event") {
      while (cudaEventQuery(event) == cudaErrorNotReady) {
      }
    } else if (way == "stream") {
      while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
      }
    } else {
      const auto set = [](cudaStream_t, cudaError_t, void* flag) {
        *static_cast<std::atomic<bool>*>(flag) = true;
      };
      CHECK(cudaStreamAddCallback(stream, set, &is_done, 0));
      while (!is_done) {
      }
    }
  }
  print_kernels_run();
}
