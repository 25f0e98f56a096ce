// The stack that captured each node of a CUDA graph. Any thread may use it.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "stacks/stack_nodes.hpp"

namespace gputime {

class GraphNodeStacks {
 public:
  void add(uint64_t node, uint64_t stack) {
    const std::lock_guard lock(mutex_);
    if (stack != kNoStack && stacks_.size() < kMostNodes) stacks_[node] = stack;
  }

  uint64_t find(uint64_t node) const {
    const std::lock_guard lock(mutex_);
    const auto found = stacks_.find(node);
    return found == stacks_.end() ? kNoStack : found->second;
  }

  // The node's last kernels may not have been reported yet, so it is forgotten only much later.
  void retire(uint64_t node) {
    const std::lock_guard lock(mutex_);
    if (!stacks_.count(node)) return;
    retired_.push_back(node);
    if (retired_.size() <= kMostRetired) return;
    stacks_.erase(retired_.front());
    retired_.pop_front();
  }

 private:
  static constexpr size_t kMostNodes = 1 << 21, kMostRetired = 1 << 18;

  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> stacks_;
  std::deque<uint64_t> retired_;
};

}  // namespace gputime
