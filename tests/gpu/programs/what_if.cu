// Usage: what_if SCENARIO SPEED_UP. Its kernels spin, so it can be rerun with shorter ones.
#include <cuda_profiler_api.h>

#include <chrono>
#include <string>

#include "spin.cuh"

void work_on_host(int us) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(us);
  while (std::chrono::steady_clock::now() < end) {
  }
}

int main(int, char** arguments) {
  const std::string scenario = arguments[1];
  const double speed_up = std::stod(arguments[2]);
  cudaStream_t first, second;
  cudaEvent_t ready, consumed;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreateWithFlags(&ready, cudaEventDisableTiming);
  cudaEventCreateWithFlags(&consumed, cudaEventDisableTiming);
  const auto launch = [&](int us, cudaStream_t stream) {
    spin<<<1, 1, 0, stream>>>(us * 1000 / speed_up);
  };
  launch(1, first);
  cudaDeviceSynchronize();

  cudaProfilerStart();
  if (scenario == "gpu-bound") {
    for (int i = 0; i < 3000; ++i) launch(300, first);
  } else if (scenario == "launch-bound") {
    for (int i = 0; i < 20000; ++i) {
      launch(6, first);
      work_on_host(15);
    }
  } else if (scenario == "two-streams") {
    for (int i = 0; i < 300; ++i) {
      launch(1200, first);
      cudaEventRecord(ready, first);
      launch(600, first);
      cudaStreamWaitEvent(second, ready);
      launch(1500, second);
      cudaEventRecord(consumed, second);
      cudaStreamWaitEvent(first, consumed);
      work_on_host(700);
    }
  } else if (scenario == "half-host") {
    for (int i = 0; i < 200; ++i) {
      launch(2000, first);
      cudaStreamSynchronize(first);
      work_on_host(2000);
    }
  }
  cudaDeviceSynchronize();
  cudaProfilerStop();
}
