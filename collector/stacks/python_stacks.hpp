// Reads the calling thread's Python frames, with or without the GIL. That is safe because a
// thread's frames, and the code objects that they hold, cannot change while the thread is inside
// our call.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "session/recorder.hpp"

namespace gputime {

struct PythonLayout;
struct PyObject;

class PythonStacks {
 public:
  // Looks for an interpreter in this process, and notes one that it does not know.
  void find_interpreter(Health& health);

  bool is_running() const;

  struct Captured {
    uint64_t stack;
    bool is_new;
  };
  // Puts the frames on top of the stack `root`. Each call of a PyTorch module gets an extra frame,
  // which names that layer.
  Captured capture(ThreadState& thread, uint64_t root) const;

  std::vector<PyObject*> running_layers() const;  // of the calling thread, the outermost first
  static const char* class_name(const void* object);

 private:
  struct Frame {
    const char *state, *code;
    uint64_t identity;
    int instruction_bytes;
    uint64_t stack, with_layer;
  };

  size_t read_frames(Frame* frames, size_t most) const;
  size_t drop_operator_hook(Frame* frames, size_t count) const;
  uint64_t chain(Frame* frames, size_t& count, uint64_t root) const;
  bool recognise_pytorch(const Frame* frames, size_t count) const;
  const char* self_of(const Frame& frame) const;
  uint64_t identity(const char* code) const;
  void describe(ThreadState& thread, const Frame& frame, uint64_t parent) const;

  const PythonLayout* layout_ = nullptr;
  const void* code_type_ = nullptr;
  int (*is_initialized_)() = nullptr;
  const char* (*this_thread_state_)() = nullptr;
  int (*line_at_)(const char* code, int instruction_bytes) = nullptr;
  mutable std::atomic<uint64_t> layer_call_{0}, backward_call_{0};  // identities of code
};

}  // namespace gputime
