// Finds CPython in another process, and lists its threads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter_layout.hpp"
#include "remote_memory.hpp"
#include "stacks/python_layout.hpp"

namespace gputime {

struct Interpreter {
  PythonLayout frames;
  InterpreterLayout threads;  // with the published offsets filled in
  uint64_t runtime, code_type, string_type, bytes_type;
};

struct FoundInterpreter {
  std::optional<Interpreter> known;
  std::string unknown_release;  // if there is a Python whose layout we do not know
};

FoundInterpreter find_interpreter(pid_t pid);

struct PythonThread {
  pid_t id;
  uint64_t state, gil;  // addresses
  bool holds_gil, is_collecting;
};

// The list may change while it is read, so a thread may be missing or may not exist.
std::vector<PythonThread> python_threads(const Interpreter& python, Snapshot& memory);

}  // namespace gputime
