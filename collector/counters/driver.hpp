// The few driver calls that the counter features make. Failures are thrown.
#pragma once

#include "counters/profiler_api.hpp"

namespace gputime {

const Api& driver();
int current_device();

// Makes a context current on this thread, and restores the earlier one at the end of the scope.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context);
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  CUcontext before_ = nullptr;
};

}  // namespace gputime
