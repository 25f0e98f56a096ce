#pragma once

#include <cstdint>

namespace gputime {

// Records a block of a framework's cache, if `--memory` is on. `bytes` is negative for a free, and
// `allocated_bytes` is the allocator's own total afterwards, or kNull64.
void record_tensor(uint32_t device, uint64_t address, int64_t bytes,
                   uint64_t allocated_bytes) noexcept;

}  // namespace gputime
