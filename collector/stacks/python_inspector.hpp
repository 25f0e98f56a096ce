// Reads what only PyTorch's Python objects know: the names of submodules, and the model's lines
// behind torch.compile's generated code. It also runs the hooks for operators and memory.
//
// That needs the GIL, which a launch must never wait for. So a launch only asks the interpreter for
// a pending call, which its main thread makes between two instructions.
#pragma once

#include <atomic>

#include "stacks/operator_watch.hpp"
#include "stacks/python_api.hpp"
#include "stacks/python_stacks.hpp"

namespace gputime {

class PythonInspector {
 public:
  PythonInspector(const PythonStacks& stacks, OperatorWatch& operators)
      : stacks_(stacks), operators_(operators) {}

  void request();
  bool lacks_memory_hook() const { return lacks_memory_hook_; }

 private:
  static int run(void* self);
  void name_running_layers(ThreadState& thread) const;
  void name_submodules(ThreadState& thread, PyObject* layer, int depth) const;
  void map_generated_code(ThreadState& thread) const;
  void switch_operator_hook(ThreadState& thread);
  void keep_requesting();
  void switch_memory_hook(const Settings& settings);
  std::string switch_hook(PyObject*& hook, const std::string& path, bool on) const;
  bool is_from_signal_handler(PyObject* traceback) const;
  PyObject* define(const char* source, const char* path, const char* name) const;

  const PythonStacks& stacks_;
  OperatorWatch& operators_;
  std::atomic<bool> is_requested_{false}, keeps_requesting_{false}, lacks_memory_hook_{true};
  // The function `switch` of each hook; guarded by the GIL.
  PyObject *operator_hook_ = nullptr, *memory_hook_ = nullptr;
};

}  // namespace gputime
