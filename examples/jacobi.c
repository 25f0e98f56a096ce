// A Jacobi solver in OpenACC. docs/memory.md says how to build it and reads its report.
#include <stdio.h>
#include <stdlib.h>

enum { kSize = 1024, kCells = kSize * kSize, kSweeps = 50, kLookEvery = 10 };

int main(void) {
  float* now = calloc(kCells, sizeof(float));
  float* next = calloc(kCells, sizeof(float));
  for (int x = 0; x < kSize; ++x) now[x] = 1;

#pragma acc data copy(now[0 : kCells]) create(next[0 : kCells])
  for (int sweep = 1; sweep <= kSweeps; ++sweep) {
#pragma acc parallel loop collapse(2) present(now[0 : kCells], next[0 : kCells])  // average
    for (int y = 1; y < kSize - 1; ++y) {
      for (int x = 1; x < kSize - 1; ++x) {
        const int at = y * kSize + x;
        next[at] = (now[at - 1] + now[at + 1] + now[at - kSize] + now[at + kSize]) / 4;
      }
    }
#pragma acc parallel loop collapse(2) present(now[0 : kCells], next[0 : kCells])  // store
    for (int y = 1; y < kSize - 1; ++y) {
      for (int x = 1; x < kSize - 1; ++x) now[y * kSize + x] = next[y * kSize + x];
    }
    if (sweep % kLookEvery == 0) {
#pragma acc update self(now[kSize : kSize])
      printf("sweep %d: %.4f\n", sweep, now[kSize + kSize / 2]);
    }
  }
  free(now);
  free(next);
}
