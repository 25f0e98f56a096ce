// Sorts, deduplicates and sums some numbers with Thrust. It has no loop.
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/unique.h>

#include "own_clock.cuh"

struct Scramble {
  __device__ long operator()(long place) const { return place * 2654435761 % 1000003; }
};

int main() {
  thrust::device_vector<long> numbers(1 << 24);
  thrust::tabulate(numbers.begin(), numbers.end(), Scramble{});
  thrust::sort(numbers.begin(), numbers.end());
  Clock().print(thrust::reduce(numbers.begin(), thrust::unique(numbers.begin(), numbers.end())));
}
