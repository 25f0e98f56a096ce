// The background thread's copy of the recent recording windows. It tells where a call or range must
// be cut off, and keeps the closed windows until they are written.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "session/recording_window.hpp"

namespace gputime {

class WindowHistory {
 public:
  explicit WindowHistory(RecordingWindow& window) : window_(window) {}

  // Returns the end of the last window that had opened by `time_ns`, or nothing if it is still
  // open.
  std::optional<Time> close_of_window_at(Time time_ns);

  Time latest_close();  // NULL if no window has closed
  void forget_closed_before(Time time_ns);

  bool has_unwritten();

  // Returns the closed windows that are not in the log yet, and the open one.
  RecordingWindow::Changes take_unwritten();

 private:
  void update();

  RecordingWindow& window_;
  RecordingWindow::Changes unwritten_;
  std::deque<WindowSpan> closed_;  // oldest first
};

}  // namespace gputime
