// Works out which node of an instantiated graph stands for which node of a child graph. XLA adds
// each call of cuBLAS or cuDNN as a child graph.
//
// A node's id is its graph's id and then its position. Instantiation merges the children's nodes
// into their parent, where they get the positions after its own, in the order in which the children
// were added. A child's own children follow it at once. CUPTI reports no clone under those ids. The
// order among conditional nodes and after a node was removed is not known, so such graphs are left
// alone.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "stacks/graph_node_stacks.hpp"

namespace gputime {

class ChildGraphs {
 public:
  explicit ChildGraphs(GraphNodeStacks& stacks) : stacks_(stacks) {}

  void node_added(CUgraph handle, uint64_t node) {
    const std::lock_guard lock(mutex_);
    Graph& graph = graphs_[handle];
    // Handles are used again. And a clone has nodes before this one, which may be children.
    if (first_of(graph.last_node) != first_of(node)) graph = {0, {}, node == first_of(node)};
    graph.last_node = std::max(graph.last_node, node);
  }

  void child_added(CUgraph parent_handle, uint64_t node, CUgraph child_handle) {
    node_added(parent_handle, node);
    const std::lock_guard lock(mutex_);
    Graph& parent = graphs_[parent_handle];
    const auto found = graphs_.find(child_handle);
    if (found == graphs_.end() || !found->second.has_known_order || &found->second == &parent) {
      parent.has_known_order = false;
      return;
    }
    const uint64_t last = found->second.last_node;
    for (uint64_t each = first_of(last); each <= last; ++each) {
      parent.merged.push_back(stacks_.find(each));
    }
    const std::vector<uint64_t>& grandchildren = found->second.merged;
    parent.merged.insert(parent.merged.end(), grandchildren.begin(), grandchildren.end());
  }

  void lose_order(CUgraph handle) {
    const std::lock_guard lock(mutex_);
    if (const auto found = graphs_.find(handle); found != graphs_.end()) {
      found->second.has_known_order = false;
    }
  }

  void forget(CUgraph handle) {
    const std::lock_guard lock(mutex_);
    graphs_.erase(handle);
  }

  void node_instantiated(CUgraph handle, uint64_t original, uint64_t copy) {
    const std::lock_guard lock(mutex_);
    const auto found = graphs_.find(handle);
    if (found == graphs_.end() || original != found->second.last_node) return;
    // A driver that put the children's nodes in between would have moved this one.
    if (!found->second.has_known_order || uint32_t(copy) != uint32_t(original)) return;
    const std::vector<uint64_t>& merged = found->second.merged;
    if (!merged.empty()) instances_[first_of(copy)] = {copy + 1, copy + 1 + merged.size()};
    for (const uint64_t stack : merged) stacks_.add(++copy, stack);
  }

  // An instance's nodes all go together, and CUPTI may not announce the merged ones.
  void node_destroyed(CUgraph handle, uint64_t node) {
    lose_order(handle);
    const std::lock_guard lock(mutex_);
    if (const auto instance = instances_.extract(first_of(node))) {
      for (auto [each, end] = instance.mapped(); each < end; ++each) stacks_.retire(each);
    }
  }

 private:
  struct Graph {
    uint64_t last_node = 0;
    std::vector<uint64_t> merged;  // the stacks of its children's nodes
    bool has_known_order = true;
  };

  static uint64_t first_of(uint64_t node) { return node >> 32 << 32; }

  GraphNodeStacks& stacks_;
  std::mutex mutex_;
  std::unordered_map<CUgraph, Graph> graphs_;
  std::unordered_map<uint64_t, std::pair<uint64_t, uint64_t>> instances_;  // their merged nodes
};

}  // namespace gputime
