// Enters the collector through CUDA or NVTX, as its first argument says, then launches 3 kernels
// inside a range. A second argument first limits its memory or its threads.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver.hpp"

namespace {

void leave_address_space(long kilobytes) {
  long pages = 0;
  FILE* const sizes = std::fopen("/proc/self/statm", "r");
  if (std::fscanf(sizes, "%ld", &pages) != 1) std::abort();
  std::fclose(sizes);
  const rlimit limit{rlim_t(pages * getpagesize() + kilobytes * 1024), RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
}

// The limit does not apply to root.
void forbid_threads() {
  const rlimit limit{1, 1};
  if (setrlimit(RLIMIT_NPROC, &limit) != 0 || (getuid() == 0 && setuid(65534) != 0)) std::abort();
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 2) {
    dlopen(std::getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    std::strcmp(arguments[2], "threads") ? leave_address_space(std::atol(arguments[2]))
                                         : forbid_threads();
  }
  if (std::strcmp(arguments[1], "cuda") == 0) {
    double_init();
  } else {
    nvtxDomainCreateA("a domain with a name that has to be allocated");
    nvtxMarkA("first");
  }
  if (void* const stop = dlsym(RTLD_DEFAULT, "stop_counting_faults"))
    reinterpret_cast<void (*)()>(stop)();
  double_init();
  nvtxRangePushA("work");
  for (int launch = 0; launch < 3; ++launch)
    double_launch("cudaLaunchKernel", "work", 1000, 7, 1, 1);
  nvtxRangePop();
  return write(1, "finished\n", 9) == 9 ? 7 : 1;
}
