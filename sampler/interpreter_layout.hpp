// Where CPython keeps its threads, its GIL and its garbage collector's state. A test compares each
// row with that release's headers. stacks/python_layout.hpp has the frames.
#pragma once

namespace gputime {

struct InterpreterLayout {
  int minor;
  // From 3.13 on these offsets change between patch releases, so the interpreter publishes them.
  // The row then says where in the runtime state each one is published.
  int first_interpreter, next_interpreter, first_thread, gc, gc_collecting, gil;
  int next_thread, thread_pthread;
  int code_flags, return_opcode, other_return_opcode;

  bool is_published() const { return minor >= 13; }
  bool has_gil_in_runtime() const { return minor <= 11; }  // and not in each interpreter
};

constexpr InterpreterLayout kInterpreterLayouts[] = {
    {10, 32, 0, 8, 616, 200, 352, 8, 176, 36, 83, 83},
    {11, 40, 0, 16, 648, 200, 360, 8, 152, 48, 83, 83},
    {12, 40, 0, 72, 112, 200, 1040, 8, 136, 48, 83, 121},
    {13, 40, 64, 72, 80, 576, 120, 168, 192, 48, 36, 103},
    {14, 40, 64, 72, 88, 656, 128, 192, 216, 48, 35, 35},
    {15, 40, 64, 72, 88, 760, 128, 192, 240, 48, 33, 33},
};

// These are the same in every release.
constexpr int kGilHolder = 8, kGilLocked = 16, kGilBytes = 208, kResumableCodeFlags = 672;

}  // namespace gputime
