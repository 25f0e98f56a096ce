#include "session/window_history.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace gputime {

std::optional<Time> WindowHistory::close_of_window_at(Time time_ns) {
  update();
  if (RecordingWindow::is_open(unwritten_.epoch) && unwritten_.opened_ns <= time_ns) return {};
  const auto later =
      std::partition_point(closed_.begin(), closed_.end(),
                           [&](const WindowSpan& each) { return each.start_ns <= time_ns; });
  // If that window has been forgotten, it closed long ago, and `time_ns` is the best answer left.
  return later == closed_.begin() ? time_ns : std::prev(later)->end_ns;
}

Time WindowHistory::latest_close() {
  update();
  return closed_.empty() ? Time{} : closed_.back().end_ns;
}

void WindowHistory::forget_closed_before(Time time_ns) {
  while (!closed_.empty() && closed_.front().end_ns < time_ns) closed_.pop_front();
}

bool WindowHistory::has_unwritten() {
  update();
  return !unwritten_.closed.empty();
}

RecordingWindow::Changes WindowHistory::take_unwritten() {
  update();
  return {unwritten_.epoch, unwritten_.opened_ns, std::exchange(unwritten_.closed, {})};
}

void WindowHistory::update() {
  if (window_.epoch() == unwritten_.epoch) return;
  const RecordingWindow::Changes changes = window_.take_changes();
  unwritten_.epoch = changes.epoch;
  unwritten_.opened_ns = changes.opened_ns;
  unwritten_.closed.insert(unwritten_.closed.end(), changes.closed.begin(), changes.closed.end());
  closed_.insert(closed_.end(), changes.closed.begin(), changes.closed.end());
}

}  // namespace gputime
