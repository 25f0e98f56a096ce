#include "session/recording_window.hpp"

#include <utility>

#include "os/os.hpp"

namespace gputime {

RecordingWindow::RecordingWindow(const Settings& settings, Health& health)
    : settings_(settings), health_(health), paused_(settings.paused || settings.in_process) {
  update();
  opened_ns_ = settings.delay_ns ? Time(settings.launched_ns + settings.delay_ns) : Time{};
}

bool RecordingWindow::was_open_at(uint64_t time_ns) const {
  const uint32_t latest = epoch_;
  for (uint32_t each = latest; each > 0 && latest - each < began_ns_.size(); --each) {
    if (began_ns_[each % began_ns_.size()] <= time_ns) return is_open(each);
  }
  return false;
}

void RecordingWindow::drive(std::function<void(bool)> set_tracing) {
  const std::lock_guard lock(mutex_);
  set_tracing_ = std::move(set_tracing);
  if (set_tracing_ && is_open(epoch())) set_tracing_(true);
}

void RecordingWindow::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  paused_ = paused;
  update();
}

void RecordingWindow::hold(bool open) {
  const std::lock_guard lock(mutex_);
  held_ = open;
  update();
}

void RecordingWindow::follow_clock() {
  const std::lock_guard lock(mutex_);
  update();
}

void RecordingWindow::close_for_good() {
  const std::lock_guard lock(mutex_);
  if (closed_for_good_) return;
  closed_for_good_ = true;
  health_.note(Note::kFullAtNs, std::to_string(os::now_ns() - settings_.origin_ns));
  update();
  closed_ns_ = 0;
}

bool RecordingWindow::enter_matching_range() {
  health_.count(Count::kRangeMatches);
  const std::lock_guard lock(mutex_);
  const int64_t place = matching_ranges_++ - settings_.range_skip;
  if (place < 0 || (settings_.range_count && place >= settings_.range_count)) return false;
  ++open_ranges_;
  update();
  return true;
}

void RecordingWindow::leave_range() {
  const std::lock_guard lock(mutex_);
  if (open_ranges_ > 0) --open_ranges_;
  update();
}

void RecordingWindow::update() {
  const int64_t elapsed = os::now_ns() - settings_.launched_ns - settings_.delay_ns;
  const int64_t in_period = settings_.every_ns ? elapsed % settings_.every_ns : elapsed;
  const bool in_time = (!settings_.delay_ns || elapsed >= 0) &&
                       (!settings_.duration_ns || in_period < settings_.duration_ns);
  const bool wanted = in_time && !paused_ && (settings_.range.empty() || open_ranges_ > 0);
  const bool open = (wanted || held_) && !closed_for_good_;
  if (open == is_open(epoch())) return;

  began_ns_[(epoch() + 1) % began_ns_.size()] = os::now_ns();
  // Tracing starts before the window and stops after it, so that no launch inside it is missed.
  if (open) {
    if (set_tracing_) set_tracing_(true);
    opened_ns_ = Time(os::now_ns());
    ++epoch_;
  } else {
    closed_ns_ = os::now_ns();
    ++epoch_;
    closed_.push_back({opened_ns_, Time(os::now_ns())});
    if (set_tracing_) set_tracing_(false);
  }
}

RecordingWindow::Changes RecordingWindow::take_changes() {
  const std::lock_guard lock(mutex_);
  return {epoch(), opened_ns_, std::exchange(closed_, {})};
}

}  // namespace gputime
