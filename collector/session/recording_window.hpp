// Decides when this process is recording: whenever no reason to wait holds.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "log/chunk.hpp"
#include "session/health.hpp"
#include "session/settings.hpp"

namespace gputime {

class RecordingWindow {
 public:
  RecordingWindow(const Settings& settings, Health& health);

  // Rises by one at each opening and closing, and is odd while the window is open.
  uint32_t epoch() const { return epoch_.load(std::memory_order_relaxed); }
  static bool is_open(uint32_t epoch) { return epoch & 1; }

  bool was_open_since(uint64_t time_ns) const { return is_open(epoch()) || closed_ns_ > time_ns; }

  // Calls `set_tracing` now, and again at each change.
  void drive(std::function<void(bool)> set_tracing);

  void set_paused(bool paused);
  void hold(bool open);  // whatever the options say
  void follow_clock();
  void close_for_good();

  // True if this range holds the window open, until `leave_range`.
  bool enter_range(std::string_view name) {
    return !settings_.range.empty() && name == settings_.range && enter_matching_range();
  }
  void leave_range();

  void write_closed(Chunk& chunk);
  void write_open(Chunk& chunk);

 private:
  bool enter_matching_range();
  void update();

  const Settings& settings_;
  Health& health_;
  std::atomic<uint32_t> epoch_{0};
  std::atomic<uint64_t> closed_ns_{0};  // of the latest window; 0 once the profile is full

  std::mutex mutex_;
  std::function<void(bool)> set_tracing_;
  bool paused_, held_ = false, closed_for_good_ = false;
  int64_t matching_ranges_ = 0, open_ranges_ = 0;
  Time opened_ns_{};  // NULL for a window that was open from the start
  std::vector<WindowSpan> closed_;
};

}  // namespace gputime
