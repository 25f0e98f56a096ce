// Prints the sampler's layout for the minor version in its argument, as sampler_offsets.c does.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "interpreter_layout.hpp"

int main(int, char** arguments) {
  using namespace gputime;
  for (const InterpreterLayout& layout : kInterpreterLayouts) {
    if (layout.minor != std::atoi(arguments[1])) continue;
    int fields[sizeof layout / sizeof(int)];
    std::memcpy(fields, &layout, sizeof layout);
    for (const int each : fields) std::printf("%d\n", each);
  }
  for (const int each : {kGilHolder, kGilLocked, kGilBytes, kResumableCodeFlags})
    std::printf("%d\n", each);
}
