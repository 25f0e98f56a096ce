#pragma once

#include <atomic>
#include <cstdint>

#include "log/records.hpp"

namespace gputime {

// Widens CUPTI's 32-bit correlation ids, which wrap within hours when every call takes one.
class CorrelationUnwrapper {
 public:
  uint64_t operator()(uint32_t id) {
    if (id == 0) return kNull64;
    const int64_t latest = latest_.load(std::memory_order_relaxed);
    int64_t nearest = latest + static_cast<int32_t>(id - static_cast<uint32_t>(latest));
    if (nearest < 0) nearest = id;
    if (nearest > latest) latest_.store(nearest, std::memory_order_relaxed);
    return nearest;
  }

 private:
  std::atomic<int64_t> latest_{0};
};

}  // namespace gputime
