#include "activity/window_launches.hpp"

#include <algorithm>

namespace gputime {
namespace {

constexpr size_t kRememberedWindows = 1 << 14;

}  // namespace

void WindowLaunches::start(Evidence evidence) {
  const std::lock_guard lock(mutex_);
  evidence_ = evidence;
  windows_.clear();  // CUPTI's ids begin again when it is attached again
}

// Threads get their ids in one order and arrive here in another. In doubt a window grows, since a
// kernel too many is harmless, and one too few would be reported as lost.
void WindowLaunches::add_call(uint32_t epoch, uint64_t correlation) {
  if (correlation == kNull64) return;
  const std::lock_guard lock(mutex_);
  Ids ids{correlation, correlation};
  const auto merge = [&](const Ids& other) {
    ids = {std::min(ids.lowest, other.lowest), std::max(ids.highest, other.highest)};
  };
  if (epoch > latest_epoch_ || windows_.empty()) windows_.push_back(ids);
  latest_epoch_ = std::max(latest_epoch_, epoch);
  merge(windows_.back());
  while (windows_.size() > 1 && windows_.end()[-2].highest >= ids.lowest) {
    windows_.pop_back();
    merge(windows_.back());
  }
  windows_.back() = ids;
  if (windows_.size() > kRememberedWindows) {
    windows_.pop_front();
    windows_.front().lowest = 0;
  }
}

bool WindowLaunches::is_inside(uint64_t correlation, uint64_t start_ns) {
  if (!needs_ids() || correlation == kNull64) {
    return start_ns ? window_.was_open_at(start_ns) : RecordingWindow::is_open(window_.epoch());
  }
  const std::lock_guard lock(mutex_);
  const auto found = std::partition_point(
      windows_.begin(), windows_.end(), [&](const Ids& ids) { return ids.highest < correlation; });
  return found != windows_.end() && found->lowest <= correlation;
}

}  // namespace gputime
