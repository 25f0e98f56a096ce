// Decides when `--operators` watches: for about three steps, once the program has begun to repeat.
//
// It knows steps only from the launches' stacks. The program repeats when no new stack has appeared
// for a period, which is the longest distance between two launches from one stack. Any loop whose
// stacks have not been watched gets its turn, since the first loops only initialise the weights.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>

namespace gputime {

class OperatorWatch {
 public:
  // Counts a launch, and returns whether the hook should now be switched on or off.
  bool needs_switching_after(uint64_t stack);

  bool is_wanted() const { return is_wanted_; }
  bool is_on() const { return is_on_; }
  void set_on(bool on) { is_on_ = on; }
  void give_up() { is_wanted_ = is_on_ = false, launches_left_ = 0; }

 private:
  std::atomic<bool> is_wanted_{false}, is_on_{false};
  // A program that never stops making new stacks is left alone in the end.
  std::atomic<int64_t> launches_left_{1 << 18};

  struct Seen {
    uint64_t latest_launch;
    bool was_watched;
  };
  std::mutex mutex_;
  std::unordered_map<uint64_t, Seen> stacks_;
  uint64_t launches_ = 0, calm_since_ = 0, period_ = 0, launches_to_watch_ = 0;
  bool repeats_unwatched_ = false;
};

}  // namespace gputime
