// Kernel n lasts 1000 + n % 1000 ns and has n blocks, so a record shows whether it is genuine.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdlib>

#include "driver.hpp"

int main(int, char** arguments) {
  double_init();
  for (int number = 1, count = std::atoi(arguments[1]); number <= count; ++number) {
    nvtxRangePushA("launch");
    double_launch("cudaLaunchKernel", "numbered", 1000 + number % 1000, 7, number, 1);
    nvtxRangePop();
    if (number % 2000 == 0) double_synchronize(), usleep(2000);
  }
}
