#pragma once

#include <cstdint>

namespace gputime {

struct ThreadState;

void start_tracing(ThreadState& thread);

// Leaves CUPTI to other tools, and the program as fast as it was. The GPU must be idle.
void stop_tracing();

// The id that kernels on this stream carry, or NULL when CUDA is not being traced.
uint32_t traced_stream_id(void* stream);

// Takes what the OpenACC runtime gave to acc_register_library.
void trace_openacc_through_cupti(void* register_callback, void* unregister_callback, void* look_up);

}  // namespace gputime
