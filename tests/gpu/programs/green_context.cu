// nvcc -lcuda
// Runs kernels of the given number of blocks in a green context of 16 multiprocessors.
#include <cuda.h>

#include "counted.cuh"

int main(int, char** arguments) {
  CHECK(cudaFree(nullptr));
  CUdevResource all, part;
  unsigned parts = 1;
  CUdevResourceDesc description;
  CUgreenCtx context;
  CUstream stream;
  CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(&part, &parts, &all, nullptr, 0, 16));
  CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
  CHECK(cuGreenCtxCreate(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(cuGreenCtxStreamCreate(&stream, context, CU_STREAM_NON_BLOCKING, 0));
  for (int launch = 0; launch < 20; ++launch) {
    counted<<<std::atoi(arguments[1]), 256, 0, stream>>>(2'000'000);
  }
  CHECK(cuStreamSynchronize(stream));
  print_kernels_run();
}
