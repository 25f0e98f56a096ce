// Two kernels each pull 1 MiB of managed memory over. Only the second is inside the window.
#include <cuda_profiler_api.h>

#include <cstring>
#include <initializer_list>

__global__ void touch(char* bytes) { bytes[blockIdx.x * 4096] += 1; }

int main() {
  for (const bool is_recorded : {false, true}) {
    char* bytes;
    cudaMallocManaged(&bytes, 1 << 20);
    std::memset(bytes, 1, 1 << 20);
    if (is_recorded) cudaProfilerStart();
    touch<<<256, 1>>>(bytes);
    cudaDeviceSynchronize();
    if (is_recorded) cudaProfilerStop();
    cudaFree(bytes);
  }
}
