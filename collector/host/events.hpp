// What the program's threads tell the background thread. Each may be followed by a text.
#pragma once

#include <cstdint>
#include <string>

#include "log/records.hpp"

namespace gputime {

struct RangeDomain {
  uint32_t index;
  std::string name;  // empty for the default domain
};

struct CallEntered {
  static constexpr uint8_t kType = 0;
  uint64_t time_ns, stack;
  const std::string* name;
  uint32_t correlation, depth;
};

struct CallReturned {
  static constexpr uint8_t kType = 1;
  uint64_t time_ns, event;
  uint32_t stream;
  uint16_t result;
  uint8_t depth, expects_work;
};

struct alignas(8) LaunchFailed {  // text: the kernel's symbol
  static constexpr uint8_t kType = 2;
  LaunchShape shape;
  uint32_t correlation;
};

struct RangeEdge {
  uint64_t time_ns;
  const RangeDomain* domain;
  uint32_t epoch;  // of the recording window, at that time
  uint32_t depth;
};

struct RangePushed : RangeEdge {  // text: its name
  static constexpr uint8_t kType = 3;
};

struct RangePopped : RangeEdge {
  static constexpr uint8_t kType = 4;
};

struct RangeStarted : RangeEdge {  // text: its name
  static constexpr uint8_t kType = 5;
  uint64_t id;
};

struct RangeEnded : RangeEdge {
  static constexpr uint8_t kType = 6;
  uint64_t id;
};

struct Marked : RangeEdge {  // text: its name
  static constexpr uint8_t kType = 7;
};

struct Labelled {  // text: the name
  static constexpr uint8_t kType = 8;
  uint64_t time_ns, id;
  const char* kind;
};

struct ProfilerWorked {  // the collector delayed this thread
  static constexpr uint8_t kType = 9;
  uint64_t start_ns, end_ns;
  const char* name = "profiler";
};

// A frame is a place in the code, or one of four marks between such frames.
enum class FrameKind : uint64_t {
  kCode,      // text: a Python file and then its function, or a native module
  kLayer,     // text: the class of a PyTorch module; `address` is the module's
  kBackward,  // text: an autograd node, whose parent is the stack of its forward operation
  kRange,     // text: the domain and then the name of a range around the capture of a graph's node
  kCollective,  // text: a captured collective's communicator and then its name; `address` is bytes
};

struct FrameSeen {
  static constexpr uint8_t kType = 10;
  uint64_t stack, parent, address;
  uint32_t line, file_bytes;  // the second is the length of the text's first part
  FrameKind kind = FrameKind::kCode;
};

struct OpenAccEnded {  // text: the kernel or the variable
  static constexpr uint8_t kType = 11;
  OpenAccEvent record;
};

struct MetricRead {  // text: its name, a space and its unit
  static constexpr uint8_t kType = 12;
  Reading record;
};

struct alignas(8) SubmoduleSeen {  // text: its name in its parent, and then its class
  static constexpr uint8_t kType = 13;
  uint64_t parent, instance;
  uint32_t name_bytes;
};

struct alignas(8) GeneratedLineSeen {  // text: the generated file, and then the model's traceback
  static constexpr uint8_t kType = 14;
  uint32_t line, file_bytes;
};

struct TensorSeen {
  static constexpr uint8_t kType = 15;
  TensorEvent record;
};

struct CollectiveCalled {  // text: NCCL's function
  static constexpr uint8_t kType = 16;
  CollectiveCall record;
};

struct PcSampled {  // text: the reason, a space and the function's symbol
  static constexpr uint8_t kType = 17;
  PcSamples record;
};

}  // namespace gputime
