// Tells the work that was launched inside a recording window from the rest.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "session/recording_window.hpp"

namespace gputime {

class WindowLaunches {
 public:
  // What work is judged by: the correlation id of its launch, or else the time at which it starts.
  enum class Evidence { kNotNeeded, kIds, kTimes };

  explicit WindowLaunches(const RecordingWindow& window) : window_(window) {}

  void start(Evidence evidence);
  bool needs_ids() const { return evidence_.load(std::memory_order_relaxed) == Evidence::kIds; }

  // For each call that begins inside a window, if `needs_ids`.
  void add_call(uint32_t epoch, uint64_t correlation);

  // `correlation` is NULL for work that CUPTI ties to no launch.
  bool is_outside(uint64_t correlation, uint64_t start_ns) {
    return evidence_ != Evidence::kNotNeeded && window_.has_closed() &&
           !is_inside(correlation, start_ns);
  }

 private:
  struct Ids {
    uint64_t lowest, highest;
  };

  bool is_inside(uint64_t correlation, uint64_t start_ns);

  const RecordingWindow& window_;
  std::atomic<Evidence> evidence_{Evidence::kNotNeeded};
  std::mutex mutex_;
  std::deque<Ids> windows_;  // in order, and without overlap
  uint32_t latest_epoch_ = 0;
};

}  // namespace gputime
