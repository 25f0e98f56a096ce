#include "session/settings.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "os/os.hpp"

namespace gputime {
namespace {

// The launcher sets each variable under both names, because Ray and others pass on only those that
// look like CUDA's.
constexpr const char* kPrefixes[] = {"GPUTIME_", "CUDA_GPUTIME_"};

struct VariableName {
  VariableName(const char* prefix, const char* name) {
    std::snprintf(text, sizeof text, "%s%s", prefix, name);
  }
  char text[64];
};

std::string setting(const char* name) {
  for (const char* prefix : kPrefixes) {
    std::string value = os::variable(VariableName(prefix, name).text);
    if (!value.empty()) return value;
  }
  return {};
}

int64_t number_setting(const char* name) {
  return std::strtoll(setting(name).c_str(), nullptr, 10);
}

}  // namespace

void copy_setting(const char* name, char* value, size_t bytes) noexcept {
  for (const char* prefix : kPrefixes) {
    os::copy_variable(VariableName(prefix, name).text, value, bytes);
    if (*value) return;
  }
}

Settings Settings::from_environment() {
  Settings settings;
  settings.profile = setting("PROFILE");
  settings.launcher = setting("LAUNCHER");
  settings.launcher_pid = number_setting("LAUNCHER_PID");
  settings.cupti = setting("CUPTI");

  const std::string calls = setting("CALLS");
  if (calls == "none") settings.calls = CallDetail::kNone;
  if (calls == "all") settings.calls = CallDetail::kAll;
  const std::string stacks = setting("STACKS");
  if (stacks == "none") settings.stacks = Stacks::kNone;
  if (stacks == "native") settings.stacks = Stacks::kNative;
  settings.operator_hook = setting("OPERATOR_HOOK");
  settings.memory_hook = setting("MEMORY_HOOK");
  settings.tensors = number_setting("TENSORS");

  // Times arrive as Unix times because a process may run on another host than its launcher.
  const int64_t unix_to_monotonic = os::now_ns() - os::unix_ns();
  settings.origin_ns = number_setting("ORIGIN_UNIX_NS") + unix_to_monotonic;
  settings.launched_ns = number_setting("LAUNCHED_UNIX_NS") + unix_to_monotonic;

  settings.paused = number_setting("PAUSED");
  settings.delay_ns = number_setting("DELAY_NS");
  settings.duration_ns = number_setting("DURATION_NS");
  settings.every_ns = number_setting("EVERY_NS");
  settings.segment_ns = number_setting("SEGMENT_NS");
  settings.range = setting("RANGE");
  settings.range_skip = number_setting("RANGE_SKIP");
  settings.range_count = number_setting("RANGE_COUNT");
  settings.max_bytes = number_setting("MAX_BYTES");
  settings.serial_kernels = number_setting("SERIAL_KERNELS");
  settings.device_buffer_bytes = number_setting("DEVICE_BUFFER_BYTES");

  settings.metrics = setting("METRICS");
  settings.sampled = setting("SAMPLED");
  settings.sample_gpu = number_setting("SAMPLE_GPU");
  settings.metrics_kernel = setting("METRICS_KERNEL");
  settings.metrics_first = number_setting("METRICS_FIRST");
  settings.metrics_last = number_setting("METRICS_LAST");
  settings.kernel_code = setting("KERNEL_CODE");
  settings.rerun_folder = setting("RERUN_FOLDER");
  settings.run = number_setting("RUN");
  settings.runs = std::max<int64_t>(1, number_setting("RUNS"));
  return settings;
}

}  // namespace gputime
