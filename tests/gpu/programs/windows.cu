// Keeps every kind of call in flight, so that recording windows close in the middle of them.
// Usage: windows calls|launches|resets|captures|replays|ahead|switched
#include <cuda_profiler_api.h>

#include <chrono>
#include <string>

#include "counted.cuh"
#include "spin.cuh"

int main(int, char** arguments) {
  const std::string way = arguments[1];
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t instances[2];
  int *value, copy;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < 10; ++node) spin<<<1, 1, 0, stream>>>(100'000);
  CHECK(cudaStreamEndCapture(stream, &graph));
  for (auto& each : instances) CHECK(cudaGraphInstantiateWithFlags(&each, graph, 0));

  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(way == "resets" ? 3 : 1);
  for (int step = 0; std::chrono::steady_clock::now() < end; ++step) {
    if (way == "switched" && step % 100 == 1) CHECK(cudaProfilerStart());
    if (way == "launches") {  // these fill the queue, so nearly all the time is inside one of them
      for (int launch = 0; launch < 2000; ++launch) spin<<<1, 1, 0, stream>>>(100'000);
    } else if (way == "resets") {
      for (int launch = 0; launch < 2000; ++launch) spin<<<1, 1>>>(100'000);
      CHECK(cudaDeviceSynchronize());
      CHECK(cudaDeviceReset());
      CHECK(cudaStreamCreate(&stream));
    } else if (way == "captures") {
      CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      for (int node = 0; node < 300; ++node) spin<<<1, 1, 0, stream>>>(1000);
      CHECK(cudaStreamEndCapture(stream, &graph));
      CHECK(cudaGraphDestroy(graph));
      spin<<<1, 1, 0, stream>>>(100'000);
    } else if (way == "calls") {
      CHECK(cudaMalloc(&value, sizeof *value));
      for (int launch = 0; launch < 20; ++launch) spin<<<1, 1, 0, stream>>>(1000);
      spin<<<1, 1, 0, stream>>>(100'000);
      CHECK(cudaMemsetAsync(value, 0, sizeof *value, stream));
      CHECK(cudaMemcpyAsync(&copy, value, sizeof copy, cudaMemcpyDefault, stream));
      CHECK(cudaFree(value));
    } else {
      for (const auto each : instances) CHECK(cudaGraphLaunch(each, stream));
    }
    if (way == "switched" && step % 100 == 1) CHECK(cudaProfilerStop());
    if (way != "ahead" || step % 8 == 0) CHECK(cudaStreamSynchronize(stream));
  }
  return cudaDeviceSynchronize();
}
