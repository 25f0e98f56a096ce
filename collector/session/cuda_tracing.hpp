// Attaches the collector to CUPTI, and detaches it again.
#pragma once

#include <cstdint>

namespace gputime {

struct ThreadState;

void start_tracing(ThreadState& thread);
bool has_started_tracing();
bool is_tracing(const ThreadState& thread);  // also while the recording window is closed

// Connects CUPTI to a new log, if it stayed attached when the last one ended.
void resume_tracing();

// Lets the features write their last records. Call it before the log ends.
void stop_features();

// Leaves CUPTI to other tools, and the program as fast as it was. The GPU must be idle.
void stop_tracing();

// The id that kernels on this stream carry, or NULL when CUDA is not being traced.
uint32_t traced_stream_id(void* stream);

// Takes what the OpenACC runtime gave to acc_register_library.
void trace_openacc_through_cupti(void* register_callback, void* unregister_callback, void* look_up);

}  // namespace gputime
