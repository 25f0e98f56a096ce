// A GPU's clocks, power and throttling, as NVML reads them. Nothing is ever set.
#pragma once

#include "session/recorder.hpp"

namespace gputime {

void* find_gauges(int device);  // throws ApiFailure
void emit_gauges(ThreadState& thread, void* handle, Reading reading);

}  // namespace gputime
