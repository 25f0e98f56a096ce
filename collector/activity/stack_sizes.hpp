// The local memory that each kernel's threads need for arrays and spills. CUPTI's records omit it.
#pragma once

#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_map>

namespace gputime {

class StackSizes {
 public:
  // An autotuner loads several kernels of one name. If their sizes differ, none is known.
  void set(std::string_view symbol, uint32_t bytes) {
    const std::lock_guard lock(mutex_);
    uint32_t& known = bytes_.try_emplace(hash_(symbol), bytes).first->second;
    if (known != bytes) known = 0;
    if (known) are_all_zero_ = false;
  }

  uint32_t of(std::string_view symbol) {
    if (are_all_zero_.load(std::memory_order_relaxed)) return 0;
    const std::lock_guard lock(mutex_);
    const auto found = bytes_.find(hash_(symbol));
    return found == bytes_.end() ? 0 : found->second;
  }

 private:
  std::atomic<bool> are_all_zero_{true};
  std::mutex mutex_;
  std::hash<std::string_view> hash_;
  std::unordered_map<size_t, uint32_t> bytes_;
};

}  // namespace gputime
