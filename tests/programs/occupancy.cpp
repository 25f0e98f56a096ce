// Prints what NVIDIA's header-only calculator says of many launches on many GPUs.
#include <cuda_occupancy.h>

#include <cstdio>
#include <initializer_list>

int main() {
  const struct {
    int major, minor, warps, shared_kib;
  } gpus[] = {{6, 1, 64, 96},  {7, 0, 64, 96},  {7, 5, 32, 64},   {8, 0, 64, 164}, {8, 6, 48, 100},
              {8, 9, 48, 100}, {9, 0, 64, 228}, {10, 0, 64, 228}, {12, 0, 48, 100}};
  for (const auto& gpu : gpus) {
    cudaOccDeviceProp device;
    device.computeMajor = gpu.major;
    device.computeMinor = gpu.minor;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = 32 * gpu.warps;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.numSms = 100;
    device.sharedMemPerBlock = device.sharedMemPerBlockOptin = 48 << 10;
    device.sharedMemPerMultiprocessor = gpu.shared_kib << 10;
    device.reservedSharedMemPerBlock = gpu.major >= 8 ? 1024 : 0;
    for (const int threads : {1, 32, 65, 128, 200, 512, 1024}) {
      for (const int registers : {8, 32, 33, 50, 64, 100, 168, 255}) {
        for (const int shared : {0, 1, 3000, 12345, 48 << 10}) {
          for (const int carveout : {-1, 0, 30, 100}) {
            cudaOccFuncAttributes kernel;
            kernel.maxThreadsPerBlock = 1024;
            kernel.numRegs = registers;
            cudaOccDeviceState state;
            state.carveoutConfig = carveout;
            cudaOccResult result;
            if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads,
                                                        shared)) {
              return 1;
            }
            std::printf("%d %d %d %d %d %d %d %d %d\n", gpu.major, gpu.minor, gpu.warps,
                        gpu.shared_kib << 10, threads, registers, shared, carveout,
                        result.activeBlocksPerMultiprocessor);
          }
        }
      }
    }
  }
}
