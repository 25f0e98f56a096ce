// Tells from /proc whether a thread runs, and if not, what it waits for.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "log/records.hpp"

namespace gputime {

struct ThreadActivity {
  bool exists = false, is_running = false;
  ThreadStatus status = ThreadStatus::kBlocked;
  uint64_t instruction = 0;  // at which it is blocked, if that is known
};

class ThreadWatch {
 public:
  ThreadWatch(pid_t pid, pid_t id) : pid_(pid), folder_("task/" + std::to_string(id) + "/") {}

  // Returns whether the thread was blocked at the last look, and has not run since.
  bool is_still_blocked();

  // `gil` is the address of the thread's GIL, or 0.
  ThreadActivity look(uint64_t gil);

 private:
  bool waits_for_a_file(long call, uint64_t first_argument) const;
  bool is_copying_a_file();

  pid_t pid_;
  std::string folder_, schedule_;
  bool was_running_ = true;
  uint64_t moved_bytes_ = 0, cpu_ns_ = 0, copies_until_cpu_ns_ = 0;
  std::string system_time_;
};

}  // namespace gputime
