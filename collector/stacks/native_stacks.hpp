#pragma once

#include "session/recorder.hpp"

namespace gputime {

// The calling thread's machine stack, inside `parent`. The launcher turns its addresses into lines.
uint64_t capture_native_stack(ThreadState& thread, uint64_t parent);

}  // namespace gputime
