#include "stacks/operator_watch.hpp"

#include <algorithm>

namespace gputime {
namespace {

constexpr size_t kMostStacks = 1 << 18;
constexpr uint64_t kShortestPeriod = 8;
constexpr uint64_t kPeriodsWatched = 2;  // so that one whole step is inside, wherever it begins

}  // namespace

bool OperatorWatch::needs_switching_after(uint64_t stack) {
  if (watches_left_ <= 0 && !is_wanted_) return is_on_;
  const std::lock_guard lock(mutex_);
  ++launches_;
  if (const auto known = latest_launch_.find(stack); known != latest_launch_.end()) {
    period_ = std::max(period_, launches_ - known->second);
    known->second = launches_;
  } else if (latest_launch_.size() < kMostStacks) {
    latest_launch_.emplace(stack, launches_);
    newest_stack_at_ = launches_;
    has_unwatched_stacks_ = true;
  }

  if (is_wanted_) {
    if (is_on_ && --launches_to_watch_ == 0) is_wanted_ = false;
  } else if (const uint64_t period = std::max(period_, kShortestPeriod);
             has_unwatched_stacks_ && !is_on_ && launches_ - newest_stack_at_ >= period) {
    launches_to_watch_ = kPeriodsWatched * period + 1;
    has_unwatched_stacks_ = false;
    is_wanted_ = true;
    --watches_left_;
  }
  return is_wanted_ != is_on_;
}

}  // namespace gputime
