// Says where a launch comes from, as one stack. From the outside in, it has: the stack of the
// forward operation and the autograd node, in a backward pass; the Python frames, with a frame for
// each layer; the native frames; and the open ranges, for a node of a graph.
#pragma once

#include "stacks/autograd_links.hpp"
#include "stacks/operator_watch.hpp"
#include "stacks/python_inspector.hpp"
#include "stacks/python_stacks.hpp"

namespace gputime {

class Origins {
 public:
  explicit Origins(Recorder& recorder) : recorder_(recorder) {}

  void start();

  uint64_t of_call(ThreadState& thread, bool starts_work);
  uint64_t of_graph_node(ThreadState& thread);

  bool belong_to(const Recorder& recorder) const { return &recorder == &recorder_; }
  void request_memory_hook();

 private:
  uint64_t python_origin(ThreadState& thread);
  uint64_t backward_root(ThreadState& thread, const AutogradNode& node);

  Recorder& recorder_;
  PythonStacks python_;
  AutogradLinks autograd_;
  OperatorWatch operators_;
  PythonInspector inspector_{python_, operators_};
};

}  // namespace gputime
