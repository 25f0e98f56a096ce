// Programmatic dependent launch: each kernel starts early, and waits for the one before it.
#include "counted.cuh"

__global__ void dependent(unsigned long long ns) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  count_kernel(ns);
}

int main() {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch{dim3(132), dim3(32), 0, nullptr, &early, 1};
  CHECK(cudaStreamCreate(&launch.stream));
  for (int kernel = 0; kernel < 20; ++kernel) {
    CHECK(cudaLaunchKernelEx(&launch, dependent, 1'000'000ull));
  }
  print_kernels_run();
}
