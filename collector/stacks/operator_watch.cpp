#include "stacks/operator_watch.hpp"

#include <algorithm>
#include <utility>

namespace gputime {
namespace {

constexpr size_t kMostStacks = 1 << 18;
constexpr uint64_t kShortestPeriod = 8, kLongestPeriod = 100'000;
constexpr uint64_t kPeriodsWatched = 2;  // so that one whole step is inside, wherever it begins

}  // namespace

bool OperatorWatch::needs_switching_after(uint64_t stack) {
  if (launches_left_ <= 0 && !is_wanted_) return is_on_;
  const std::lock_guard lock(mutex_);
  const auto start_afresh = [&] {
    calm_since_ = launches_, period_ = 0, repeats_unwatched_ = false;
  };
  ++launches_;
  if (const auto known = stacks_.find(stack); known != stacks_.end()) {
    Seen& seen = known->second;
    seen.was_watched |= is_on_;
    const uint64_t distance = launches_ - std::exchange(seen.latest_launch, launches_);
    period_ = std::max(period_, distance);
    repeats_unwatched_ |= !seen.was_watched;
    // A stack of an earlier loop, which comes back only now and then, is not worth such a long
    // watch.
    if (distance > kLongestPeriod) start_afresh();
  } else if (stacks_.size() < kMostStacks) {
    stacks_.emplace(stack, Seen{launches_, false});
    start_afresh();
  }

  if (is_wanted_) {
    if (is_on_ && --launches_to_watch_ == 0) is_wanted_ = false, start_afresh();
  } else if (const uint64_t period = std::max(period_, kShortestPeriod);
             repeats_unwatched_ && !is_on_ && launches_ - calm_since_ >= period) {
    launches_to_watch_ = kPeriodsWatched * period + 1;
    launches_left_ -= launches_to_watch_;
    // A loop gets one turn, even if some of its stacks look different while they are watched.
    for (auto& [_, seen] : stacks_) seen.was_watched |= launches_ - seen.latest_launch <= period;
    is_wanted_ = true;
  }
  return is_wanted_ != is_on_;
}

}  // namespace gputime
