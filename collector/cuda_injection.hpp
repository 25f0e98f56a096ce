#pragma once

#include <cstdint>

namespace gputime {

// The id that kernels on this stream carry, or NULL when CUDA is not being traced.
uint32_t traced_stream_id(void* stream);

// Takes what the OpenACC runtime gave to acc_register_library.
void trace_openacc_through_cupti(void* register_callback, void* unregister_callback, void* look_up);

}  // namespace gputime
