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
  kPoll,
  kTeardown,
  kProfilerStart,
  kProfilerStop
};

// Where a copying function has its size and its direction.
enum class CopyArguments : uint8_t { kUnknown, kSize, kSizeAndKind, kPeer };

// What a function does to graphs, as far as that decides whether their launches run any work.
enum class GraphEffect : uint8_t {
  kNone,
  kAddsNoWork,  // it can add a node that is not sure to run a kernel, copy or memset
  kClones,
  kInstantiates,
  kSwitchesNode,
  kDestroysInstance
};

// Returns one of a call's leading arguments, as long as they all have a pointer's size.
template <class Value = void*>
Value argument(const void* arguments, int place) {
  return reinterpret_cast<Value>(static_cast<void* const*>(arguments)[place]);
}

struct ApiFunction {
  std::string name;  // as the user wrote it: no _v2 or _ptsz
  bool is_drivers = false;
  bool timed_by_default = false;
  bool per_thread_stream = false;
  bool returns_status = true;  // a few return text or a struct
  bool readies_graph = false;  // instantiates one, or updates an instance
  bool copies_graph = false;   // instantiates or clones one, or takes one as a child
  bool starts_work = false;    // launches, copies or sets memory
  std::string polling_name;    // for a loop of these calls
  Role role = Role::kOther;
  GraphEffect graph_effect = GraphEffect::kNone;
  CopyArguments copy_arguments = CopyArguments::kUnknown;
  // Which of its leading arguments, all of them pointers, is a stream or an event; or -1.
  int stream_argument = -1, event_argument = -1;
  int node_parameters_argument = -1;  // of the driver's function that adds any kind of graph node

  static ApiFunction named(std::string_view cupti_name);

  // Returns whether a successful call with these arguments must leave a record of a copy.
  // `copy_arguments` must be known.
  bool must_copy(const void* arguments) const;
  bool read_launch_shape(const void* arguments, LaunchShape& shape) const;
};

}  // namespace gputime
