// A stack is one integer: a hash of its innermost frame and of the stack around that. So threads
// agree on ids with no shared table, and only a frame never seen before costs more than a hash.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

namespace gputime {

constexpr uint64_t kNoStack = 0;

inline uint64_t mix(uint64_t hash, uint64_t value) {
  const __uint128_t product = __uint128_t(hash ^ value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

inline uint64_t mix_bytes(uint64_t hash, const char* bytes, size_t count) {
  uint64_t word;
  for (; count >= sizeof word; count -= sizeof word, bytes += sizeof word) {
    std::memcpy(&word, bytes, sizeof word);
    hash = mix(hash, word);
  }
  word = 0;
  if (count) std::memcpy(&word, bytes, count);
  return mix(hash, word);
}

// The id is small enough to be positive in SQL, and is never kNoStack.
inline uint64_t stack_id(uint64_t parent, uint64_t frame) {
  return mix(mix(0, parent), frame) >> 3 | 1;
}

// The stacks that have been described already. Forgetting one only means describing it again.
class SeenStacks {
 public:
  bool contains(uint64_t id) const {
    return slots_[place(id)].load(std::memory_order_relaxed) == id;
  }
  void add(uint64_t id) { slots_[place(id)].store(id, std::memory_order_relaxed); }

  void clear() {
    for (auto& slot : slots_) slot.store(0, std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kSlots = 1 << 16;
  static size_t place(uint64_t id) { return (id >> 1) % kSlots; }

  std::atomic<uint64_t> slots_[kSlots] = {};
};

}  // namespace gputime
