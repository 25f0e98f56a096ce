// Reads the calling thread's Python frames, with or without the GIL. That is safe because a
// thread's frames, and the code objects that they hold, cannot change while the thread is inside
// our call.
#pragma once

#include <cstdint>
#include <string>

#include "session/recorder.hpp"

namespace gputime {

struct PythonLayout;

class PythonStacks {
 public:
  // Looks for an interpreter in this process, and notes one that it does not know.
  void find_interpreter(Health& health);

  uint64_t capture(ThreadState& thread) const;

 private:
  struct Frame {
    const char* code;
    int instruction_bytes;
    uint64_t stack;
  };

  size_t read_frames(Frame* frames, size_t most) const;
  uint64_t identity(const char* code) const;
  void describe(ThreadState& thread, const Frame& frame, uint64_t parent) const;

  const PythonLayout* layout_ = nullptr;
  const void* code_type_ = nullptr;
  int (*is_initialized_)() = nullptr;
  const char* (*this_thread_state_)() = nullptr;
  int (*line_at_)(const char* code, int instruction_bytes) = nullptr;
};

}  // namespace gputime
