#pragma once

#include <cstdint>

namespace gputime {

// The id that kernels on this stream carry, or NULL when CUDA is not being traced.
uint32_t traced_stream_id(void* stream);

}  // namespace gputime
