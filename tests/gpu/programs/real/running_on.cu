// Does a round of steps for each line of its input.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "own_clock.cuh"

int main() {
  thrust::device_vector<int> keys(1 << 25);
  for (int steps; std::scanf("%d", &steps) == 1; std::fflush(stdout)) {
    Clock clock;
    for (; steps; --steps, clock.end_step()) {
      thrust::sequence(keys.begin(), keys.end(), 0, -1);
      thrust::sort(keys.begin(), keys.end());  // sort
    }
    clock.print(keys[0]);
  }
}
