// What each CUDA function means to us. Functions are known by name rather than by id, so those of
// releases newer than our headers are treated rightly too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "log/records.hpp"

namespace gputime {

enum class Role : uint8_t {
  kOther,
  kLaunch,
  kGraphLaunch,
  kBeginCapture,
  kEndCapture,
  kWait,
  kTeardown,
  kProfilerStart,
  kProfilerStop
};

struct ApiFunction {
  std::string name;  // as the user wrote it: no _v2 or _ptsz
  bool is_drivers = false;
  bool timed_by_default = false;
  bool per_thread_stream = false;
  bool returns_status = true;  // a few return text or a struct
  bool readies_graph = false;  // instantiates one, or updates an instance
  Role role = Role::kOther;
  // Which of its leading arguments, all of them pointers, is a stream or an event; or -1.
  int stream_argument = -1, event_argument = -1;

  static ApiFunction named(std::string_view cupti_name);

  bool read_launch_shape(const void* arguments, LaunchShape& shape) const;
};

}  // namespace gputime
