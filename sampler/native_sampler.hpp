// Samples the native code of a running thread through perf events, which neither stop nor signal
// it. The kernel finds callers by frame pointers, so code that omits them gives only its innermost
// function.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "frame.hpp"
#include "proc_files.hpp"

namespace gputime {

class NativeSampler {
 public:
  explicit NativeSampler(pid_t thread);
  NativeSampler(const NativeSampler&) = delete;
  ~NativeSampler();

  int error() const { return error_; }  // the errno, if it could not start

  // Returns the addresses of the newest sample, innermost first.
  const std::vector<uint64_t>& latest();

 private:
  int error_ = 0;
  void* ring_ = nullptr;
  std::vector<uint64_t> latest_;
};

// Turns addresses in one process into frames.
class CodeMap {
 public:
  explicit CodeMap(pid_t pid) : pid_(pid) {}

  // Returns the frames outermost first. They end at the first address that is in no binary's code.
  std::vector<SampledFrame> frames_at(const std::vector<uint64_t>& addresses);

 private:
  struct Code {
    Mapping mapping;
    uint64_t bias;
  };
  const Code* code_at(uint64_t address) const;
  void read_again();

  pid_t pid_;
  std::vector<Code> code_;
  uint64_t next_reading_ns_ = 0;
};

}  // namespace gputime
