// Numbers the collectives of each communicator, which is what matches them across ranks.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "log/records.hpp"

namespace gputime {

class CollectiveCounts {
 public:
  // Returns the next number, from 0, or kNull64 if there are too many communicators. No lock is
  // taken.
  uint64_t next(uint64_t communicator) {
    const uint64_t key = communicator + 1;
    for (size_t tries = 0; tries < slots_.size(); ++tries) {
      Slot& slot = slots_[(key + tries) % slots_.size()];
      uint64_t owner = 0;
      if (slot.key.compare_exchange_strong(owner, key) || owner == key) return slot.count++;
    }
    return kNull64;
  }

 private:
  struct Slot {
    std::atomic<uint64_t> key{0}, count{0};
  };
  std::array<Slot, 4096> slots_;
};

}  // namespace gputime
