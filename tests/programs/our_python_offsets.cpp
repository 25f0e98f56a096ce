// Prints the collector's layout for the minor version in its argument, as python_offsets.c does.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "stacks/python_layout.hpp"

int main(int, char** arguments) {
  using namespace gputime;
  for (const PythonLayout& layout : kPythonLayouts) {
    if (layout.minor != std::atoi(arguments[1])) continue;
    int fields[sizeof layout / sizeof(int)];
    std::memcpy(fields, &layout, sizeof layout);
    for (const int each : fields) std::printf("%d\n", each);
  }
  for (const int each : {kObjectType, kObjectLength, kTypeName, kStringState, kBytesContent}) {
    std::printf("%d\n", each);
  }
}
