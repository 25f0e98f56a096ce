// Does a round of steps for each line of its input.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "own_clock.cuh"

// The time of cudaMalloc and cudaFree drifts by more than the tests allow the whole step.
struct Scratch {
  using value_type = char;
  char* allocate(size_t size) { return bytes.resize(size), bytes.data().get(); }
  void deallocate(char*, size_t) {}

  thrust::device_vector<char> bytes;
};

int main() {
  thrust::device_vector<int> keys(1 << 25);
  Scratch scratch;
  for (int steps; std::scanf("%d", &steps) == 1; std::fflush(stdout)) {
    Clock clock;
    for (; steps; --steps, clock.end_step()) {
      thrust::sequence(keys.begin(), keys.end(), 0, -1);
      thrust::sort(thrust::cuda::par(scratch), keys.begin(), keys.end());  // sort
    }
    clock.print(keys[0]);
  }
}
