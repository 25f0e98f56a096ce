// Decides when this process is recording. The window is open while all the options that limit it
// agree: --paused, --delay, --duration, --every and --range.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "log/records.hpp"
#include "session/health.hpp"
#include "session/settings.hpp"

namespace gputime {

class RecordingWindow {
 public:
  RecordingWindow(const Settings& settings, Health& health);

  // Rises by one at each opening and closing, and is odd while the window is open.
  uint32_t epoch() const { return epoch_.load(std::memory_order_relaxed); }
  static bool is_open(uint32_t epoch) { return epoch & 1; }
  bool has_closed() const { return epoch() > 1; }

  bool was_open_since(uint64_t time_ns) const { return is_open(epoch()) || closed_ns_ > time_ns; }
  bool was_open_at(uint64_t time_ns) const;  // knows the latest windows only

  // Calls `set_tracing` now, and again at each change.
  void drive(std::function<void(bool)> set_tracing);

  void set_paused(bool paused);
  void hold(bool open);  // keeps the window open, whatever the options say
  void follow_clock();
  void close_for_good();

  // True if this range holds the window open, until `leave_range`.
  bool enter_range(std::string_view name) {
    return !settings_.range.empty() && name == settings_.range && enter_matching_range();
  }
  void leave_range();

  struct Changes {
    uint32_t epoch = 0;
    Time opened_ns{};  // of the latest window
    std::vector<WindowSpan> closed;
  };
  Changes take_changes();  // each closed window is returned once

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

  // When each of the latest epochs began. There is no lock, because CUPTI's callbacks read this,
  // and `mutex_` is held during calls into CUPTI.
  std::array<std::atomic<uint64_t>, 1024> began_ns_{};
};

}  // namespace gputime
