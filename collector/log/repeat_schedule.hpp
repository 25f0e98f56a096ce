// Decides when to write a definition again. A definition, such as a stack frame or a device's name,
// is a record that later chunks depend on, so losing its only copy would cost much more than a
// chunk.
#pragma once

#include <algorithm>
#include <cstdint>

namespace gputime {

// Where in the log the chunk that is being filled will go.
struct LogPosition {
  uint64_t chunk = 1;
  uint32_t segment = 0;
  uint32_t gaps = 0;  // rises when a chunk could not be written, and when a new log begins
};

// Copies are due after 1, 4, 16, ... chunks, so their number grows only with the logarithm of the
// log's length. One more goes into a second segment. After a gap the schedule starts again.
class RepeatSchedule {
 public:
  // Returns true if the caller must write a copy now.
  bool take_turn(const LogPosition& now) {
    if (!copies_ || now.gaps != gaps_) {
      *this = {};
      gaps_ = now.gaps;
      first_segment_ = now.segment;
    }
    const bool reaches_second_segment = !is_in_two_segments_ && now.segment != first_segment_;
    if (now.chunk < next_chunk_ && !reaches_second_segment) return false;
    is_in_two_segments_ |= reaches_second_segment;
    next_chunk_ = now.chunk + (uint64_t{1} << 2 * std::min(copies_++, 16u));
    return true;
  }

 private:
  uint64_t next_chunk_ = 0;
  uint32_t copies_ = 0, gaps_ = 0, first_segment_ = 0;
  bool is_in_two_segments_ = false;
};

}  // namespace gputime
