// Turns one process's samples into records. Equal samples in a row share one, so an idle thread
// takes hardly any space.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "frame.hpp"
#include "sample_log.hpp"

namespace gputime {

class SampleWriter {
 public:
  SampleWriter(uint32_t pid, SampleLog& log) : pid_(pid), log_(log) {}

  // A round has a call of `add` or `repeat` for each thread. A thread with neither has ended, or
  // runs no code that we can see.
  void begin_round(uint64_t now_ns);
  void add(uint32_t thread, const std::vector<SampledFrame>& frames, ThreadStatus status,
           bool holds_gil);
  void repeat(uint32_t thread);
  void repeat_all();
  void end_round();

  // Writes the runs that have lasted long enough, or with `all` every one.
  void write_due(uint64_t now_ns, bool all);

  void introduce_again() { is_introduced_ = false; }  // after an exec

 private:
  struct Run {
    HostSamples record;
    uint64_t since_ns, latest_ns;
  };

  uint32_t stack_of(const std::vector<SampledFrame>& frames);
  void introduce();
  void write(Run& run, uint64_t end_ns);

  uint32_t pid_;
  SampleLog& log_;
  bool is_introduced_ = false;
  uint64_t now_ns_ = 0;
  std::map<uint32_t, Run> runs_;                   // by thread
  std::unordered_map<uint64_t, uint32_t> stacks_;  // by a hash of the parent and the frame
};

}  // namespace gputime
