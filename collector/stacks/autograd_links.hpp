// Ties a launch of PyTorch's backward pass to the stack of its forward operation.
//
// PyTorch numbers the autograd nodes that each thread builds. A forward launch stores its stack
// under the newest number, and a backward launch looks up the number of the node that is running.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <typeinfo>

#include "session/health.hpp"

namespace gputime {

struct AutogradNode {
  const std::type_info* type;
  uint64_t thread, number;

  std::string name() const;  // such as AddmmBackward0
  bool accumulates_gradient() const { return number == ~uint64_t{0}; }
};

class AutogradLinks {
 public:
  // Looks for PyTorch in this process, at most once a second, until it is found. A release whose
  // layout we do not know is noted, and gets no links.
  void find_pytorch(Health& health);
  bool has_pytorch() const { return has_pytorch_.load(std::memory_order_relaxed); }

  std::optional<AutogradNode> running_node() const;
  void remember_forward(uint64_t stack);
  uint64_t forward_stack(const AutogradNode& node) const;  // kNoStack if it is not known

 private:
  struct NodeReference;
  struct Forward {
    std::atomic<uint64_t> key, stack;
  };
  static constexpr uint64_t kRemembered = 1 << 18;

  Forward& slot(uint64_t thread, uint64_t number) const;
  uint64_t stack_of(uint64_t thread, uint64_t number) const;

  std::atomic<uint64_t> next_search_ns_{0};
  std::atomic<bool> has_pytorch_{false}, works_{false};
  uint64_t (*next_number_)() = nullptr;
  uint64_t (*thread_number_)() = nullptr;
  NodeReference (*current_node_)() = nullptr;
  Forward* forwards_ = nullptr;
};

}  // namespace gputime
