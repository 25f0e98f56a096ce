// Programs that end badly. Usage: endings SCENARIO
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>

#include "spin.cuh"

__global__ void fault() { *static_cast<volatile int*>(nullptr) = 1; }
__global__ void empty() {}

void launch(int count, unsigned long long ns = 1000, cudaStream_t stream = nullptr) {
  while (count--) spin<<<1, 1, 0, stream>>>(ns);
}

// Keeps `depth` kernels of 10 ms queued for two seconds, prints how many have finished, and dies.
void die_with_work_in_flight(int depth) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  static cudaEvent_t done[1000];
  int launched = 0, finished = 0;
  while (finished < 200) {
    if (launched < finished + depth) {
      launch(1, 10'000'000, stream);
      cudaEventCreateWithFlags(&done[launched], cudaEventDisableTiming);
      cudaEventRecord(done[launched++], stream);
    } else if (cudaEventQuery(done[finished]) == cudaSuccess) {
      ++finished;
    }
  }
  std::printf("%d\n", finished);
  std::fflush(stdout);
  raise(SIGKILL);
}

void replay_graph(int replays) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int node = 0; node < 1000; ++node) empty<<<1, 1, 0, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  while (replays--) cudaGraphLaunch(executable, stream);
  cudaDeviceSynchronize();
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  long peak_kib = 0;
  status >> peak_kib;
  const long long now_ns = std::chrono::steady_clock::now().time_since_epoch().count();
  std::printf("%ld %lld\n", peak_kib, now_ns);
}

int main(int, char** arguments) {
  const std::string scenario = arguments[1];
  if (scenario == "graph") return replay_graph(std::stoi(arguments[2])), 0;
  if (scenario == "in-flight") die_with_work_in_flight(2);
  if (scenario == "deep-queue") die_with_work_in_flight(400);
  if (scenario == "after-a-burst") {
    for (int i = 0; i < 100'000; ++i) empty<<<1, 1>>>();
    cudaDeviceSynchronize();
    die_with_work_in_flight(2);
  }
  if (scenario == "long-kernel") {
    launch(1, 20'000'000'000);
    die_with_work_in_flight(2);
  }

  launch(scenario == "million" ? 1'000'000 : 1000);
  if (scenario == "out-of-memory") {
    void* memory;
    return cudaMalloc(&memory, size_t{1} << 50) != cudaSuccess;
  }
  if (scenario == "fault") {
    cudaDeviceSynchronize();
    fault<<<1, 1>>>();
    return cudaDeviceSynchronize() != cudaSuccess;
  }
  if (scenario == "reset" || scenario == "fork" || scenario == "exec") {
    cudaDeviceSynchronize();
    if (scenario == "reset") cudaDeviceReset();
    if (scenario == "exec") execl(arguments[0], arguments[0], "fork", nullptr);
    if (scenario == "fork" && fork() == 0) return 0;
    wait(nullptr);
    launch(1000);
    return cudaDeviceSynchronize();
  }

  sleep(1);
  if (scenario == "kill") raise(SIGKILL);
  if (scenario == "_exit") _exit(3);
  if (scenario == "abort") abort();
  if (scenario == "segfault") raise(SIGSEGV);
  signal(SIGTERM, SIG_IGN);
  std::puts("waiting");
  std::fflush(stdout);
  pause();
}
