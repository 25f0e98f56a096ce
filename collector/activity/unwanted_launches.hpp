// Graph launches that CUPTI traced outside a recording window, and whose records are thrown away.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>

namespace gputime {

class UnwantedLaunches {
 public:
  void add(uint64_t correlation) {
    const std::lock_guard lock(mutex_);
    ids_.insert(correlation);
    if (ids_.size() > kRemembered) ids_.erase(ids_.begin());
    newest_ = *ids_.rbegin();
  }

  bool contains(uint64_t correlation) {
    if (correlation > newest_) return false;
    const std::lock_guard lock(mutex_);
    return ids_.count(correlation);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    ids_.clear();
  }

 private:
  static constexpr size_t kRemembered = 1 << 14;  // a window adds about one for each graph

  std::mutex mutex_;
  std::set<uint64_t> ids_;
  std::atomic<uint64_t> newest_{0};
};

}  // namespace gputime
