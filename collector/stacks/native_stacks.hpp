#pragma once

#include "session/recorder.hpp"

namespace gputime {

// Returns the id of the calling thread's native stack, with `parent` as its caller. The launcher
// later turns the addresses into source lines.
uint64_t capture_native_stack(ThreadState& thread, uint64_t parent);

}  // namespace gputime
