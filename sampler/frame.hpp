#pragma once

#include <cstdint>
#include <string>

namespace gputime {

// A Python frame has the first three fields, and a native one the last two.
struct SampledFrame {
  std::string file, function;
  int line = 0;  // 0 if it is not known
  std::string module;
  uint64_t address = 0;
};

}  // namespace gputime
