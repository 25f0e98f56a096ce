// Reads one thread's Python stack without stopping the thread.
//
// A single reading can mix frames from different moments, or meet a frame that has just returned.
// So the stack is read several times, and only the outer frames on which all readings agree are
// kept. A call that lasts only a few microseconds therefore counts for the line that made it.
#pragma once

#include <unordered_set>
#include <vector>

#include "code_reader.hpp"

namespace gputime {

// Hashes of the code objects and the calls of one process that have passed a closer check.
using ConfirmedCode = std::unordered_set<uint64_t>;

class PythonWalker {
 public:
  explicit PythonWalker(pid_t pid) : frames_(pid), code_(pid) {}

  // Returns the frames, outermost first. There are none if the thread runs no Python code.
  std::vector<SampledFrame> stack_of(const Interpreter& python, uint64_t thread_state,
                                     bool is_running, ConfirmedCode& confirmed);

 private:
  struct Link {
    uint64_t frame;
    CodePosition position;
  };

  std::vector<Link> agreed_links(const Interpreter& python, uint64_t thread_state, bool is_running);
  void drop_doubtful_calls(const Interpreter& python, uint64_t thread_state,
                           std::vector<Link>& links, ConfirmedCode& confirmed);
  static size_t common_depth(const std::vector<Link>& earlier, const std::vector<Link>& later);
  std::vector<Link> read_links(const Interpreter& python, uint64_t thread_state);
  std::vector<SampledFrame> read_frames(const Interpreter& python, const std::vector<Link>& links);

  Snapshot frames_, code_;
};

}  // namespace gputime
