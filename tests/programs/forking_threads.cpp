// Threads launch and annotate without pause while the process forks, and then exits under them.
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

#include "driver.hpp"

std::atomic<int> laps{0};

void work(int worker) {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("workers");
  for (int lap = 0;; ++lap, ++laps) {
    nvtxRangePushA(("lap " + std::to_string(lap)).c_str());
    nvtxDomainRegisterStringA(domain, "registered");
    const nvtxRangeId_t id = nvtxRangeStartW(L"started");
    double_launch("cudaLaunchKernel", "work", 100, worker, 1, lap % 100 ? 1 : 4096);
    double_copy("cudaMemcpyAsync", 1, 1, 3, 64, 100, worker);
    if (lap % 20 == 0) std::thread([id] { nvtxRangeEnd(id); }).join();
    if (lap % 20) nvtxRangeEnd(id);
    if (lap % 50 == 0) double_synchronize_stream(worker);
    nvtxRangePop();
    usleep(100);
  }
}

int main() {
  nvtxMarkA("before CUDA");
  nvtxDomainCreateA("first");
  double_init();
  for (int worker = 1; worker <= 4; ++worker) std::thread(work, worker).detach();
  for (int child = 0; child < 8; ++child) {
    while (laps < 200 * child) usleep(1000);
    double_call(child % 2 ? "cuProfilerStop" : "cuProfilerStart", nullptr, 0, 0);
    const pid_t pid = fork();
    if (pid == 0) {
      // A sanitizer's own locks do not survive a fork, so these children may not allocate.
      if (!std::getenv("CHILDREN_RECORD")) _exit(0);
      nvtxMarkA("in a child");
      std::exit(0);
    }
    int status = 0;
    if (waitpid(pid, &status, 0) != pid || status != 0) return 1;
  }
  double_call("cuProfilerStart", nullptr, 0, 0);
}
