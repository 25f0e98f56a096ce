// Usage: loops WORKLOAD REQUESTS ANSWERS   runs a round for each line of REQUESTS
//        loops once LAUNCHES               prints the clock at its start and at its end
//        loops graphs KERNELS              does the same, with the kernels in graphs
#include <nvtx3/nvToolsExt.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>

__global__ void empty() {}

__global__ void busy(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

long long now_ns() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

constexpr int kNodes = 1000;

void replay_graphs(int kernels) {
  static cudaStream_t stream;
  static const cudaGraphExec_t instance = [] {
    cudaGraph_t graph;
    cudaGraphExec_t made;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int node = 0; node < kNodes; ++node) empty<<<1, 1, 0, stream>>>();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&made, graph);
    return made;
  }();
  for (int done = 0; done < kernels; done += kNodes) cudaGraphLaunch(instance, stream);
  cudaDeviceSynchronize();
}

// Returns how many operations it did.
int run_round(const std::string& workload, int launches = 20'000) {
  if (workload == "nvtx") {
    for (int range = 0; range < 100'000; ++range) {
      nvtxRangePushA("a range");
      nvtxRangePop();
    }
    return 100'000;
  }
  if (workload == "replay") {
    replay_graphs(100 * kNodes);
    return 100;
  }
  if (workload == "gpu-bound") {
    for (int step = 0; step < 10; ++step) {
      for (int launch = 0; launch < 20; ++launch) busy<<<132, 128>>>(2'000'000);
      cudaDeviceSynchronize();
    }
    return 200;
  }
  for (int launch = 0; launch < launches; ++launch) empty<<<1, 1>>>();
  cudaDeviceSynchronize();
  return launches;
}

// Cores differ by more than the profilers do, so every copy launches from the same one.
void stay_on_last_core() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0; CPU_COUNT(&cores) > 1; ++core) CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

int main(int, char** arguments) {
  const std::string workload = arguments[1];
  if (workload == "once" || workload == "graphs") {
    const long long start = now_ns();
    if (workload == "once") run_round(workload, std::stoi(arguments[2]));
    if (workload == "graphs") replay_graphs(std::stoi(arguments[2]));
    std::printf("%lld %lld\n", start, now_ns());
    return cudaGetLastError();
  }
  cudaFree(nullptr);
  std::ifstream requests(arguments[2]);
  std::ofstream answers(arguments[3]);
  for (std::string line; std::getline(requests, line);) {
    const long long start = now_ns();
    const int operations = run_round(workload);
    answers << double(now_ns() - start) / operations << ' ' << operations << std::endl;
    stay_on_last_core();  // not before, or the profilers' own threads would stay there too
  }
  return cudaGetLastError();
}
