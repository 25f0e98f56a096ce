// The fixed-width records of the raw log. Each describes its own fields, and that description goes
// into every segment's header, so fields can be added or moved without touching the decoder.
// Records and fields are named after the tables and columns that they become.
#pragma once

#include <cstdint>
#include <tuple>

namespace gputime {

enum class Time : uint64_t {};  // monotonic nanoseconds; 0 is NULL
enum class Real : uint64_t {};  // the bits of a double; NaN is NULL
enum class Text : uint32_t {};  // a place in the chunk's strings; 0 is NULL

// An integer with every bit set is NULL.
constexpr uint8_t kNull8 = 0xff;
constexpr uint32_t kNull32 = ~uint32_t{0};
constexpr uint64_t kNull64 = ~uint64_t{0};

struct GpuWork {
  Time start_ns{}, end_ns{};
  uint64_t correlation = kNull64, graph_node = kNull64, stack = kNull64;
  uint32_t device = 0, context = 0, stream = 0, graph = kNull32;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &GpuWork::start_ns);
    field("end_ns", &GpuWork::end_ns);
    field("correlation", &GpuWork::correlation);
    field("graph_node", &GpuWork::graph_node);
    field("stack", &GpuWork::stack);
    field("device", &GpuWork::device);
    field("context", &GpuWork::context);
    field("stream", &GpuWork::stream);
    field("graph", &GpuWork::graph);
  }
};

struct LaunchShape {
  uint32_t grid_x = 0, grid_y = 0, grid_z = 0, block_x = 0, block_y = 0, block_z = 0;
  uint32_t dynamic_shared_bytes = 0;

  template <class Field>
  static void describe(Field field) {
    field("grid_x", &LaunchShape::grid_x);
    field("grid_y", &LaunchShape::grid_y);
    field("grid_z", &LaunchShape::grid_z);
    field("block_x", &LaunchShape::block_x);
    field("block_y", &LaunchShape::block_y);
    field("block_z", &LaunchShape::block_z);
    field("dynamic_shared_bytes", &LaunchShape::dynamic_shared_bytes);
  }
};

struct Kernel : GpuWork, LaunchShape {
  static constexpr const char* kName = "kernels";
  Text symbol{};
  uint32_t registers = 0, static_shared_bytes = 0, local_bytes = 0;
  uint16_t carveout_percent = 0xffff, distorted = 0;

  template <class Field>
  static void describe(Field field) {
    GpuWork::describe(field);
    LaunchShape::describe(field);
    field("symbol", &Kernel::symbol);
    field("registers", &Kernel::registers);
    field("static_shared_bytes", &Kernel::static_shared_bytes);
    field("local_bytes", &Kernel::local_bytes);
    field("carveout_percent", &Kernel::carveout_percent);
    field("distorted", &Kernel::distorted);
  }
};

struct Copy : GpuWork {
  static constexpr const char* kName = "copies";
  uint64_t bytes = 0;
  uint32_t source_device = kNull32, destination_device = kNull32;
  uint32_t copy_kind = 0, source_kind = 0, destination_kind = 0, copy_count = 1;

  template <class Field>
  static void describe(Field field) {
    GpuWork::describe(field);
    field("bytes", &Copy::bytes);
    field("source_device", &Copy::source_device);
    field("destination_device", &Copy::destination_device);
    field("copy_kind", &Copy::copy_kind);
    field("source_kind", &Copy::source_kind);
    field("destination_kind", &Copy::destination_kind);
    field("copy_count", &Copy::copy_count);
  }
};

struct Memset : GpuWork {
  static constexpr const char* kName = "memsets";
  uint64_t bytes = 0, value = 0, memory_kind = 0;

  template <class Field>
  static void describe(Field field) {
    GpuWork::describe(field);
    field("bytes", &Memset::bytes);
    field("value", &Memset::value);
    field("memory_kind", &Memset::memory_kind);
  }
};

struct Migration {
  static constexpr const char* kName = "migrations";
  Time start_ns{}, end_ns{};
  uint64_t bytes = 0, address = 0;
  uint32_t device = 0, source_device = kNull32, destination_device = kNull32;
  uint16_t counter_kind = 0, cause_kind = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &Migration::start_ns);
    field("end_ns", &Migration::end_ns);
    field("bytes", &Migration::bytes);
    field("address", &Migration::address);
    field("device", &Migration::device);
    field("source_device", &Migration::source_device);
    field("destination_device", &Migration::destination_device);
    field("counter_kind", &Migration::counter_kind);
    field("cause_kind", &Migration::cause_kind);
  }
};

struct PageFault {
  static constexpr const char* kName = "page_faults";
  Time start_ns{}, end_ns{};
  uint64_t address = 0, faults = kNull64, bytes = kNull64, instruction = kNull64;
  uint32_t device = kNull32, on_cpu = 0, counter_kind = 0, access_kind = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &PageFault::start_ns);
    field("end_ns", &PageFault::end_ns);
    field("address", &PageFault::address);
    field("faults", &PageFault::faults);
    field("bytes", &PageFault::bytes);
    field("instruction", &PageFault::instruction);
    field("device", &PageFault::device);
    field("on_cpu", &PageFault::on_cpu);
    field("counter_kind", &PageFault::counter_kind);
    field("access_kind", &PageFault::access_kind);
  }
};

struct MemoryEvent {
  static constexpr const char* kName = "memory_events";
  Time start_ns{};
  uint64_t address = 0, bytes = 0, correlation = kNull64, pool_bytes = kNull64;
  uint32_t device = 0;
  uint16_t operation_kind = 0, memory_kind = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &MemoryEvent::start_ns);
    field("address", &MemoryEvent::address);
    field("bytes", &MemoryEvent::bytes);
    field("correlation", &MemoryEvent::correlation);
    field("pool_bytes", &MemoryEvent::pool_bytes);
    field("device", &MemoryEvent::device);
    field("operation_kind", &MemoryEvent::operation_kind);
    field("memory_kind", &MemoryEvent::memory_kind);
  }
};

// A block that a framework's caching allocator handed out or took back.
struct TensorEvent {
  static constexpr const char* kName = "tensor_events";
  Time start_ns{};
  uint64_t address = 0, bytes = 0, allocated_bytes = kNull64, stack = kNull64;
  uint32_t device = 0, is_free = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &TensorEvent::start_ns);
    field("address", &TensorEvent::address);
    field("bytes", &TensorEvent::bytes);
    field("allocated_bytes", &TensorEvent::allocated_bytes);
    field("stack", &TensorEvent::stack);
    field("device", &TensorEvent::device);
    field("is_free", &TensorEvent::is_free);
  }
};

// A call into NCCL that names a communicator. Those that make one also say who is in it.
struct CollectiveCall {
  static constexpr const char* kName = "collective_calls";
  Time start_ns{};
  uint64_t communicator = kNull64, bytes = kNull64, sequence = kNull64;
  uint32_t ranks = kNull32, peer = kNull32, thread = 0;
  Text name{};

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &CollectiveCall::start_ns);
    field("communicator", &CollectiveCall::communicator);
    field("bytes", &CollectiveCall::bytes);
    field("sequence", &CollectiveCall::sequence);
    field("ranks", &CollectiveCall::ranks);
    field("peer", &CollectiveCall::peer);
    field("thread", &CollectiveCall::thread);
    field("name", &CollectiveCall::name);
  }
};

// A metric of the kernel with this correlation, or of a device over a stretch of time.
struct Reading {
  static constexpr const char* kName = "readings";
  Time start_ns{}, end_ns{};
  uint64_t correlation = kNull64;
  Real value{};
  Text name{}, unit{};
  uint32_t device = kNull32, position = kNull32;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &Reading::start_ns);
    field("end_ns", &Reading::end_ns);
    field("correlation", &Reading::correlation);
    field("value", &Reading::value);
    field("name", &Reading::name);
    field("unit", &Reading::unit);
    field("device", &Reading::device);
    field("position", &Reading::position);
  }
};

// Its kinds are numbered as CUPTI's.
struct OpenAccEvent {
  static constexpr const char* kName = "openacc";
  Time start_ns{}, end_ns{};
  uint64_t stack = kNull64, bytes = kNull64;
  Text file{}, function{}, subject{};
  uint32_t thread = kNull32, line = kNull32;
  uint32_t gangs = kNull32, workers = kNull32, vector_length = kNull32;
  uint32_t event_kind = 0;
  uint16_t construct_kind = 0, implicit = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &OpenAccEvent::start_ns);
    field("end_ns", &OpenAccEvent::end_ns);
    field("stack", &OpenAccEvent::stack);
    field("bytes", &OpenAccEvent::bytes);
    field("file", &OpenAccEvent::file);
    field("function", &OpenAccEvent::function);
    field("subject", &OpenAccEvent::subject);
    field("thread", &OpenAccEvent::thread);
    field("line", &OpenAccEvent::line);
    field("gangs", &OpenAccEvent::gangs);
    field("workers", &OpenAccEvent::workers);
    field("vector_length", &OpenAccEvent::vector_length);
    field("event_kind", &OpenAccEvent::event_kind);
    field("construct_kind", &OpenAccEvent::construct_kind);
    field("implicit", &OpenAccEvent::implicit);
  }
};

// Something that one thread did for a while.
struct HostSpan {
  Time start_ns{}, end_ns{};
  Text name{};
  uint32_t thread = kNull32;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &HostSpan::start_ns);
    field("end_ns", &HostSpan::end_ns);
    field("name", &HostSpan::name);
    field("thread", &HostSpan::thread);
  }
};

struct Call : HostSpan {
  static constexpr const char* kName = "calls";
  uint64_t correlation = kNull64, event = kNull64, stack = kNull64;
  uint32_t stream = kNull32;
  uint16_t result = 0xffff;
  uint8_t nested = 0, expects_work = kNull8;

  template <class Field>
  static void describe(Field field) {
    HostSpan::describe(field);
    field("correlation", &Call::correlation);
    field("event", &Call::event);
    field("stack", &Call::stack);
    field("stream", &Call::stream);
    field("result", &Call::result);
    field("nested", &Call::nested);
    field("expects_work", &Call::expects_work);
  }
};

struct StackFrame {
  static constexpr const char* kName = "frames";
  uint64_t stack = 0, parent = kNull64, address = kNull64, instance = kNull64;
  Text file{}, function{}, module{}, domain{};
  uint32_t line = kNull32, frame_kind = 0;

  template <class Field>
  static void describe(Field field) {
    field("stack", &StackFrame::stack);
    field("parent", &StackFrame::parent);
    field("address", &StackFrame::address);
    field("file", &StackFrame::file);
    field("function", &StackFrame::function);
    field("module", &StackFrame::module);
    field("line", &StackFrame::line);
    field("instance", &StackFrame::instance);
    field("domain", &StackFrame::domain);
    field("frame_kind", &StackFrame::frame_kind);
  }
};

struct Submodule {
  static constexpr const char* kName = "submodules";
  uint64_t parent = 0, instance = 0;
  Text name{}, type{};

  template <class Field>
  static void describe(Field field) {
    field("parent", &Submodule::parent);
    field("instance", &Submodule::instance);
    field("name", &Submodule::name);
    field("type", &Submodule::type);
  }
};

// The samples that were read between two times, of one instruction and one reason for its stall.
struct PcSamples {
  static constexpr const char* kName = "pc_samples";
  Time start_ns{}, end_ns{};
  uint64_t module = kNull64, offset = kNull64;  // both NULL for code without lines
  uint64_t samples = 0;
  Text symbol{}, reason{};

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &PcSamples::start_ns);
    field("end_ns", &PcSamples::end_ns);
    field("module", &PcSamples::module);
    field("offset", &PcSamples::offset);
    field("samples", &PcSamples::samples);
    field("symbol", &PcSamples::symbol);
    field("reason", &PcSamples::reason);
  }
};

struct GeneratedLine {
  static constexpr const char* kName = "generated_lines";
  uint64_t generated_line = 0;
  Text generated_file{}, traceback{};

  template <class Field>
  static void describe(Field field) {
    field("generated_line", &GeneratedLine::generated_line);
    field("generated_file", &GeneratedLine::generated_file);
    field("traceback", &GeneratedLine::traceback);
  }
};

// A context that has only some of its GPU's multiprocessors.
struct GreenContext {
  static constexpr const char* kName = "green_contexts";
  uint32_t context = 0, multiprocessors = 0;

  template <class Field>
  static void describe(Field field) {
    field("context", &GreenContext::context);
    field("multiprocessors", &GreenContext::multiprocessors);
  }
};

struct FailedLaunch : LaunchShape {
  static constexpr const char* kName = "failed_launches";
  Text symbol{};
  uint64_t correlation = kNull64;

  template <class Field>
  static void describe(Field field) {
    LaunchShape::describe(field);
    field("symbol", &FailedLaunch::symbol);
    field("correlation", &FailedLaunch::correlation);
  }
};

enum RangeKind : uint16_t { kPushPop, kStartEnd, kMark, kOperator };

struct Range : HostSpan {
  static constexpr const char* kName = "ranges";
  Text domain{};
  uint16_t range_kind = kPushPop, depth = 0xffff;

  template <class Field>
  static void describe(Field field) {
    HostSpan::describe(field);
    field("domain", &Range::domain);
    field("range_kind", &Range::range_kind);
    field("depth", &Range::depth);
  }
};

struct Overhead : HostSpan {
  static constexpr const char* kName = "overheads";
};

struct WindowSpan {
  static constexpr const char* kName = "windows";
  Time start_ns{}, end_ns{};

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &WindowSpan::start_ns);
    field("end_ns", &WindowSpan::end_ns);
  }
};

struct Device {
  static constexpr const char* kName = "devices";
  uint64_t memory_bytes = kNull64, bandwidth_bytes_per_s = kNull64;
  Text name{}, uuid{};
  uint32_t device = 0, compute_major = 0, compute_minor = 0, multiprocessors = 0;
  uint32_t warps_per_sm = 0, blocks_per_sm = 0, registers_per_sm = 0, shared_bytes_per_sm = 0;
  uint32_t l2_bytes = 0, copy_engines = 0;

  template <class Field>
  static void describe(Field field) {
    field("memory_bytes", &Device::memory_bytes);
    field("bandwidth_bytes_per_s", &Device::bandwidth_bytes_per_s);
    field("name", &Device::name);
    field("uuid", &Device::uuid);
    field("device", &Device::device);
    field("compute_major", &Device::compute_major);
    field("compute_minor", &Device::compute_minor);
    field("multiprocessors", &Device::multiprocessors);
    field("warps_per_sm", &Device::warps_per_sm);
    field("blocks_per_sm", &Device::blocks_per_sm);
    field("registers_per_sm", &Device::registers_per_sm);
    field("shared_bytes_per_sm", &Device::shared_bytes_per_sm);
    field("l2_bytes", &Device::l2_bytes);
    field("copy_engines", &Device::copy_engines);
  }
};

// A name for a thread, a stream or a device.
struct Label {
  static constexpr const char* kName = "labels";
  Time start_ns{};
  uint64_t id = 0;
  Text kind{}, name{};

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &Label::start_ns);
    field("id", &Label::id);
    field("kind", &Label::kind);
    field("name", &Label::name);
  }
};

// The next three are written by the sampler, into a log of its own.
enum class ThreadStatus : uint32_t { kRunning, kGil, kGarbageCollection, kFileIo, kBlocked };

// `count` equal samples of one thread, spread evenly over the time.
struct HostSamples {
  static constexpr const char* kName = "sample_runs";
  Time start_ns{}, end_ns{};
  uint32_t pid = 0, thread = 0, stack = kNull32, count = 0;
  ThreadStatus status{};
  uint16_t holds_gil = 0, is_gone = 0;  // the thread was not seen again after these

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &HostSamples::start_ns);
    field("end_ns", &HostSamples::end_ns);
    field("pid", &HostSamples::pid);
    field("thread", &HostSamples::thread);
    field("stack", &HostSamples::stack);
    field("count", &HostSamples::count);
    field("status", &HostSamples::status);
    field("holds_gil", &HostSamples::holds_gil);
    field("is_gone", &HostSamples::is_gone);
  }
};

struct SampledFrameRecord {
  static constexpr const char* kName = "sampled_frames";
  uint64_t address = kNull64;
  uint32_t pid = 0, stack = 0, parent = kNull32, line = kNull32;
  Text file{}, function{}, module{};
  uint32_t unused = 0;

  template <class Field>
  static void describe(Field field) {
    field("address", &SampledFrameRecord::address);
    field("pid", &SampledFrameRecord::pid);
    field("stack", &SampledFrameRecord::stack);
    field("parent", &SampledFrameRecord::parent);
    field("line", &SampledFrameRecord::line);
    field("file", &SampledFrameRecord::file);
    field("function", &SampledFrameRecord::function);
    field("module", &SampledFrameRecord::module);
  }
};

struct SampledProcessRecord {
  static constexpr const char* kName = "sampled_processes";
  Time start_ns{};
  uint32_t pid = 0, parent_pid = 0;
  Text command{};  // each word ends with the byte 0x1f
  uint32_t unused = 0;

  template <class Field>
  static void describe(Field field) {
    field("start_ns", &SampledProcessRecord::start_ns);
    field("pid", &SampledProcessRecord::pid);
    field("parent_pid", &SampledProcessRecord::parent_pid);
    field("command", &SampledProcessRecord::command);
  }
};

// Status, NoteRecord, CountRecord and the records that have no end yet make up the state of the
// process. Every chunk with a Status repeats all of it, so the last one to survive is enough.
struct Status {
  static constexpr const char* kName = "status";
  Time time_ns{};
  uint64_t ended = 0;

  template <class Field>
  static void describe(Field field) {
    field("time_ns", &Status::time_ns);
    field("ended", &Status::ended);
  }
};

struct NoteRecord {
  static constexpr const char* kName = "notes";
  Text name{}, value{};

  template <class Field>
  static void describe(Field field) {
    field("name", &NoteRecord::name);
    field("value", &NoteRecord::value);
  }
};

struct CountRecord {
  static constexpr const char* kName = "counters";
  uint64_t value = 0;
  Text name{};
  uint32_t unused = 0;

  template <class Field>
  static void describe(Field field) {
    field("value", &CountRecord::value);
    field("name", &CountRecord::name);
  }
};

using Records =
    std::tuple<Kernel, Copy, Memset, Call, StackFrame, FailedLaunch, Range, Overhead, WindowSpan,
               Device, Label, Status, NoteRecord, CountRecord, Migration, PageFault, MemoryEvent,
               OpenAccEvent, Reading, Submodule, GeneratedLine, GreenContext, HostSamples,
               SampledFrameRecord, SampledProcessRecord, TensorEvent, CollectiveCall, PcSamples>;

}  // namespace gputime
