// The launches whose kernels were replayed or patched for counters, and whose times mean nothing.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace gputime {

class DistortedLaunches {
 public:
  enum class Kind { kNotDistorted, kFirstRecord, kAnotherReplay };

  void add(uint64_t correlation) {
    const std::lock_guard lock(mutex_);
    is_recorded_[correlation] = false;
    if (is_recorded_.size() > kRemembered) is_recorded_.erase(is_recorded_.begin());
  }

  Kind take_record(uint64_t correlation) {
    const std::lock_guard lock(mutex_);
    const auto found = is_recorded_.find(correlation);
    if (found == is_recorded_.end()) return Kind::kNotDistorted;
    return std::exchange(found->second, true) ? Kind::kAnotherReplay : Kind::kFirstRecord;
  }

 private:
  static constexpr size_t kRemembered = 1 << 17;  // far more than wait in CUPTI's buffers

  std::mutex mutex_;
  std::map<uint64_t, bool> is_recorded_;
};

}  // namespace gputime
