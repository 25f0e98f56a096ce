// Reads the file, function and line of a position in a code object that may be freed at any moment.
#pragma once

#include <optional>
#include <string>

#include "frame.hpp"
#include "interpreter.hpp"

namespace gputime {

struct CodePosition {
  uint64_t code;
  int64_t instruction_bytes;
};

struct ReadCode {
  SampledFrame frame;
  bool is_resumable;  // a generator's or a coroutine's
  bool has_returned;  // the position is a return instruction
};

// Returns nothing unless the code object and its parts look alive, and the position lies in it.
std::optional<ReadCode> read_code(const Interpreter& python, Snapshot& memory,
                                  CodePosition position);

}  // namespace gputime
