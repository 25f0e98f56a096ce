#pragma once

#include <cupti.h>

#include "session/recorder.hpp"

namespace gputime {

// Adds one of CUPTI's activity records to the chunk, or counts why it could not.
void add_activity(const CUpti_Activity& activity, uint32_t cupti_version, Recorder& recorder,
                  Chunk& chunk);

// Whether a record in a buffer that CUPTI still holds has its final, believable times.
bool is_finished(const CUpti_Activity& activity, uint64_t now_ns);

}  // namespace gputime
