// Someone's own profiler, linked to CUPTI.
#include <cupti.h>

#include <cstdio>

int main() {
  uint32_t version = 0;
  cuptiGetVersion(&version);
  std::printf("%u\n", version);
}
