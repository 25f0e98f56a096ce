// nvcc -rdc=true
// Dynamic parallelism: ten parents launch four children each. With an argument, no parent runs.
#include "counted.cuh"

__global__ void parent() {
  count_kernel();
  for (int child = 0; child < 4; ++child) counted<<<1, 1>>>(500'000);
}

int main(int arguments, char**) {
  for (int launch = 0; launch < 10; ++launch) {
    counted<<<1, 1>>>(0);
    if (arguments == 1) parent<<<1, 1>>>();
  }
  print_kernels_run();
}
