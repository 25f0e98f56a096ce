// The local memory that each kernel's threads need for arrays and spills. CUPTI's records omit it.
#pragma once

#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_map>

namespace gputime {

class StackSizes {
 public:
  void set(std::string_view symbol, uint32_t bytes) {
    const std::lock_guard lock(mutex_);
    if (bytes)
      bytes_[hash_(symbol)] = bytes;
    else
      bytes_.erase(hash_(symbol));
    is_empty_ = bytes_.empty();
  }

  uint32_t of(std::string_view symbol) {
    if (is_empty_.load(std::memory_order_relaxed)) return 0;
    const std::lock_guard lock(mutex_);
    const auto found = bytes_.find(hash_(symbol));
    return found == bytes_.end() ? 0 : found->second;
  }

 private:
  std::atomic<bool> is_empty_{true};
  std::mutex mutex_;
  std::hash<std::string_view> hash_;
  std::unordered_map<size_t, uint32_t> bytes_;
};

}  // namespace gputime
