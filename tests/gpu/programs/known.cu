// Scenarios with known counts, sizes and durations. Usage: known SCENARIO
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "spin.cuh"

template <int kSharedFloats>
__global__ void shaped(float* out) {
  __shared__ float values[kSharedFloats];
  values[threadIdx.x] = threadIdx.y;
  __syncthreads();
  if (out) *out = values[1];
}

void durations() {
  for (const int us : {10, 100, 1000, 10000}) {
    for (int repeat = 0; repeat < 5; ++repeat) spin<<<1, 1>>>(us * 1000);
  }
}

void transfers() {
  constexpr size_t kBytes = 1 << 20;
  char *device, *other, *pinned;
  std::vector<char> pageable(kBytes);
  cudaMalloc(&device, kBytes);
  cudaMalloc(&other, kBytes);
  cudaMallocHost(&pinned, kBytes);
  cudaMemcpy(device, pageable.data(), kBytes, cudaMemcpyHostToDevice);
  cudaMemcpyAsync(pinned, device, kBytes / 2, cudaMemcpyDeviceToHost);
  cudaMemcpy(other, device, kBytes / 4, cudaMemcpyDeviceToDevice);
  cudaMemset(device, 7, kBytes / 8);
  shaped<64><<<dim3(2, 3, 4), dim3(8, 4, 2), 1024>>>(nullptr);
  cudaFree(other);
}

void failed_launch() { spin<<<1, 4096>>>(1000); }

void graph() {
  cudaStream_t stream;
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int node = 0; node < 3; ++node) spin<<<1, 1, 0, stream>>>(5000);
  cudaStreamEndCapture(stream, &captured);
  cudaGraphInstantiate(&executable, captured, 0);
  for (int replay = 0; replay < 10; ++replay) cudaGraphLaunch(executable, stream);
}

void threads() {
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 8; ++worker) {
    workers.emplace_back([] {
      for (int launch = 0; launch < 1000; ++launch) spin<<<1, 1, 0, cudaStreamPerThread>>>(0);
    });
  }
  for (auto& worker : workers) worker.join();
}

void streams() {
  cudaStream_t first, second;
  cudaEvent_t event;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&event);
  nvtxNameCudaStreamA(second, "second");
  spin<<<1, 1, 0, first>>>(100'000);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
  spin<<<1, 1, 0, second>>>(100'000);
  cudaStreamSynchronize(second);
}

// Step n launches n blocks, so a kernel tells which step it came from. Nothing waits in between.
void steps() {
  nvtxRangePushA("before CUDA");
  nvtxRangePop();
  for (int step = 1; step <= 6; ++step) {
    if (step == 3) cudaProfilerStart();
    nvtxRangePushA("step");
    spin<<<step, 1>>>(20'000'000);
    nvtxRangePop();
    if (step == 4) cudaProfilerStop();
  }
}

void three_seconds() {
  for (int launch = 0; launch < 3000; ++launch) {
    spin<<<1, 1>>>(1'000'000);
    if (launch % 10 == 0) cudaDeviceSynchronize();
  }
}

int main(int, char** arguments) {
  const std::string scenario = arguments[1];
  if (scenario == "no_synchronise") {
    spin<<<1, 1>>>(50'000'000);
    return 0;
  }
  const std::map<std::string, void (*)()> scenarios = {{"durations", durations},
                                                       {"transfers", transfers},
                                                       {"failed_launch", failed_launch},
                                                       {"graph", graph},
                                                       {"threads", threads},
                                                       {"streams", streams},
                                                       {"steps", steps},
                                                       {"three_seconds", three_seconds}};
  scenarios.at(scenario)();
  cudaDeviceSynchronize();
  std::puts("finished");
}
