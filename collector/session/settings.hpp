// What the launcher asked for, read from the environment.
#pragma once

#include <cstdint>
#include <string>

namespace gputime {

enum class CallDetail { kNone, kDefault, kAll };
enum class Stacks { kNone, kPython, kNative };

struct Settings {
  std::string profile;   // the folder; empty when no launcher set us up
  std::string launcher;  // its id within the profile
  uint32_t launcher_pid = 0;
  std::string cupti;
  CallDetail calls = CallDetail::kDefault;
  Stacks stacks = Stacks::kPython;
  std::string operator_hook;  // the Python file that watches operators; empty if none are wanted
  std::string memory_hook;    // the Python file that reports on the frameworks' memory
  bool tensors = false;

  // Both on this host's monotonic clock.
  int64_t origin_ns = 0;
  int64_t launched_ns = 0;

  bool paused = false;
  int64_t delay_ns = 0;
  int64_t duration_ns = 0;  // 0: no limit
  int64_t every_ns = 0;     // the period in which the duration comes round again; 0: never
  int64_t segment_ns = 0;   // how long a segment of the log may take to fill; 0: no limit
  std::string range;
  int64_t range_skip = 0;
  int64_t range_count = 0;  // 0: no limit
  int64_t max_bytes = 0;
  bool in_process = false;  // there is no launcher, and each recording has a log of its own
  bool serial_kernels = false;
  size_t device_buffer_bytes = 0;

  std::string metrics, sampled;  // as metrics.hpp describes them
  bool sample_gpu = false;
  std::string kernel_code;  // the folder for modules and arguments; empty without PC sampling
  std::string metrics_kernel;
  int64_t metrics_first = 0, metrics_last = 0;  // each kernel's launches count from 1; 0: not set

  // Set when the program is run once for each pass.
  std::string rerun_folder;
  int64_t run = 0, runs = 1;

  static Settings from_environment();
};

// Reads one setting without allocating. `name` lacks the prefix GPUTIME_.
void copy_setting(const char* name, char* value, size_t bytes) noexcept;

}  // namespace gputime
