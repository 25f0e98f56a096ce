#include "session/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "os/os.hpp"

namespace gputime {
namespace {

int64_t environment_number(const char* name) {
  return std::strtoll(os::variable(name).c_str(), nullptr, 10);
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  settings.profile = os::variable("GPUTIME_PROFILE");
  settings.launcher = os::variable("GPUTIME_LAUNCHER");
  settings.launcher_pid = environment_number("GPUTIME_LAUNCHER_PID");
  settings.cupti = os::variable("GPUTIME_CUPTI");

  const std::string calls = os::variable("GPUTIME_CALLS");
  if (calls == "none") settings.calls = CallDetail::kNone;
  if (calls == "all") settings.calls = CallDetail::kAll;
  const std::string stacks = os::variable("GPUTIME_STACKS");
  if (stacks == "none") settings.stacks = Stacks::kNone;
  if (stacks == "native") settings.stacks = Stacks::kNative;
  settings.operator_hook = os::variable("GPUTIME_OPERATOR_HOOK");

  // Times arrive as Unix times because a process may run on another host than its launcher.
  const int64_t unix_to_monotonic = os::now_ns() - os::unix_ns();
  settings.origin_ns = environment_number("GPUTIME_ORIGIN_UNIX_NS") + unix_to_monotonic;
  settings.launched_ns = environment_number("GPUTIME_LAUNCHED_UNIX_NS") + unix_to_monotonic;

  settings.paused = environment_number("GPUTIME_PAUSED");
  settings.delay_ns = environment_number("GPUTIME_DELAY_NS");
  settings.duration_ns = environment_number("GPUTIME_DURATION_NS");
  settings.range = os::variable("GPUTIME_RANGE");
  settings.range_skip = environment_number("GPUTIME_RANGE_SKIP");
  settings.range_count = environment_number("GPUTIME_RANGE_COUNT");
  settings.max_bytes = environment_number("GPUTIME_MAX_BYTES");
  settings.serial_kernels = environment_number("GPUTIME_SERIAL_KERNELS");
  settings.device_buffer_bytes = environment_number("GPUTIME_DEVICE_BUFFER_BYTES");

  settings.metrics = os::variable("GPUTIME_METRICS");
  settings.sampled = os::variable("GPUTIME_SAMPLED");
  settings.sample_gpu = environment_number("GPUTIME_SAMPLE_GPU");
  settings.metrics_kernel = os::variable("GPUTIME_METRICS_KERNEL");
  settings.metrics_first = environment_number("GPUTIME_METRICS_FIRST");
  settings.metrics_last = environment_number("GPUTIME_METRICS_LAST");
  settings.rerun_folder = os::variable("GPUTIME_RERUN_FOLDER");
  settings.run = environment_number("GPUTIME_RUN");
  settings.runs = std::max<int64_t>(1, environment_number("GPUTIME_RUNS"));
  return settings;
}

}  // namespace gputime
