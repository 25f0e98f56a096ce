// CUPTI's structs have only grown since 11.8, so the newest serve for every release as long as
// they are read field by field, never copied, and newer fields are gated on the version.
#include "activity/activity_records.hpp"

#include <cstdio>
#include <type_traits>

#include "activity/cupti_library.hpp"

namespace gputime {
namespace {

constexpr uint32_t kFirstVersionWithGreenSize = 23;  // 12.5
constexpr uint32_t kFirstVersionWithCopyCount = 26;  // 12.8

std::string_view text_of(const char* text) { return text ? text : ""; }

std::string format_uuid(const CUuuid& uuid) {
  std::string text = "GPU";
  for (int index = 0; index < 16; ++index) {
    const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    char digits[4];
    std::snprintf(digits, sizeof digits, starts_group ? "-%02x" : "%02x", uuid.bytes[index] & 0xff);
    text += digits;
  }
  return text;
}

const char* overhead_name(CUpti_ActivityOverheadKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER:
      return "JIT compilation";
    case CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING:
    case CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING:
      return "module loading";
    case CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL:
      return "launch queue full";
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION:
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE:
    case CUPTI_ACTIVITY_OVERHEAD_UVM_ACTIVITY_INIT:
      return "profiler";
    default:
      return nullptr;  // the rest is our own buffer handling, which mostly runs in the background
  }
}

bool has_duration(const CUpti_ActivityUnifiedMemoryCounter2& record) {
  return record.counterKind != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT &&
         record.counterKind != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING &&
         record.counterKind != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_REMOTE_MAP;
}

template <class Activity>
bool has_times(const Activity& work) {
  return work.start && work.end >= work.start;
}

class Translator {
 public:
  Translator(uint32_t version, Recorder& recorder, Chunk& chunk)
      : version_(version), recorder_(recorder), chunk_(chunk) {}

  void add(const CUpti_ActivityKernel9& from) {
    if (is_unwanted(from)) return;
    Kernel kernel;
    if (!recorder_.settings.metrics.empty()) {
      if (text_of(from.name) == "WaitNs") return;  // the range profiler's own, after each kernel
      const auto kind = recorder_.distorted.take_record(recorder_.unwrap(from.correlationId));
      if (kind == DistortedLaunches::Kind::kAnotherReplay) return;
      kernel.distorted = kind == DistortedLaunches::Kind::kFirstRecord;
    }
    fill_work(kernel, from, kernel.distorted);
    kernel.symbol = chunk_.text(text_of(from.name));
    kernel.grid_x = from.gridX;
    kernel.grid_y = from.gridY;
    kernel.grid_z = from.gridZ;
    kernel.block_x = from.blockX;
    kernel.block_y = from.blockY;
    kernel.block_z = from.blockZ;
    kernel.registers = from.registersPerThread;
    kernel.static_shared_bytes = from.staticSharedMemory;
    kernel.dynamic_shared_bytes = from.dynamicSharedMemory;
    kernel.local_bytes = std::max<uint32_t>(+from.localMemoryPerThread,
                                            recorder_.stack_sizes.of(text_of(from.name)));
    if (from.isSharedMemoryCarveoutRequested && from.sharedMemoryCarveoutRequested <= 100) {
      kernel.carveout_percent = from.sharedMemoryCarveoutRequested;
    }
    chunk_.add(kernel);
  }

  void add(const CUpti_ActivityMemcpy6& from) {
    if (is_unwanted(from)) return;
    Copy copy = copy_of(from);
    // A runtime call and the driver call under it can differ in id, and we keep the outer call.
    if (from.runtimeCorrelationId) copy.correlation = recorder_.unwrap(from.runtimeCorrelationId);
    if (version_ >= kFirstVersionWithCopyCount && from.copyCount) copy.copy_count = from.copyCount;
    chunk_.add(copy);
  }

  void add(const CUpti_ActivityMemcpyPtoP4& from) {
    if (is_unwanted(from)) return;
    Copy copy = copy_of(from);
    copy.source_device = from.srcDeviceId;
    copy.destination_device = from.dstDeviceId;
    chunk_.add(copy);
  }

  void add(const CUpti_ActivityMemset4& from) {
    if (is_unwanted(from)) return;
    Memset memset;
    fill_work(memset, from);
    memset.bytes = from.bytes;
    memset.value = from.value;
    memset.memory_kind = from.memoryKind;
    chunk_.add(memset);
  }

  void add(const CUpti_ActivityDevice5& from) {
    if (!from.isCudaVisible) return;
    Device device;
    device.device = from.id;
    device.memory_bytes = from.globalMemorySize;
    device.bandwidth_bytes_per_s = from.globalMemoryBandwidth * 1000;
    device.compute_major = from.computeCapabilityMajor;
    device.compute_minor = from.computeCapabilityMinor;
    device.multiprocessors = from.numMultiprocessors;
    device.warps_per_sm = from.maxWarpsPerMultiprocessor;
    device.blocks_per_sm = from.maxBlocksPerMultiprocessor;
    device.registers_per_sm = from.maxRegistersPerMultiprocessor;
    device.shared_bytes_per_sm = from.maxSharedMemoryPerMultiprocessor;
    device.l2_bytes = from.l2CacheSize;
    device.copy_engines = from.numMemcpyEngines;
    recorder_.names.add_device(device, text_of(from.name),
                               format_uuid(from.isMigEnabled ? from.migUuid : from.uuid));
  }

  void add(const CUpti_ActivityContext3& from) {
    if (version_ >= kFirstVersionWithGreenSize && from.isGreenContext) {
      chunk_.add(GreenContext{from.contextId, from.numMultiprocessors});
    }
  }

  void add(const CUpti_ActivityOverhead3& from) {
    const char* name = overhead_name(from.overheadKind);
    if (!name || !from.start || from.end < from.start) return;
    Overhead overhead;
    overhead.start_ns = Time(from.start);
    overhead.end_ns = Time(from.end);
    overhead.name = chunk_.text(name);
    if (from.objectKind == CUPTI_ACTIVITY_OBJECT_THREAD)
      overhead.thread = from.objectId.pt.threadId;
    chunk_.add(overhead);
  }

  void add(const CUpti_ActivityUnifiedMemoryCounter2& from) {
    if (!recorder_.window.was_open_at(from.start)) return;
    switch (from.counterKind) {
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
        return add_migration(from, kNull32, from.dstId);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
        return add_migration(from, from.srcId, kNull32);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
        return add_migration(from, from.srcId, from.dstId);
      default:
        return add_page_fault(from);
    }
  }

  void add(const CUpti_ActivityMemory4& from) {
    MemoryEvent event{Time(from.timestamp), from.address, from.bytes};
    event.correlation = recorder_.unwrap(from.correlationId);
    event.device = from.deviceId;
    event.operation_kind = from.memoryOperationType;
    event.memory_kind = from.memoryKind;
    if (from.memoryPoolConfig.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL) {
      event.pool_bytes = from.memoryPoolConfig.pool.size;
    }
    chunk_.add(event);
  }

  void add(const CUpti_ActivityOpenAccOther& from) { chunk_.add(openacc_event(from)); }

  void add(const CUpti_ActivityOpenAccData& from) {
    OpenAccEvent event = openacc_event(from);
    event.bytes = from.bytes;
    event.subject = chunk_.text(text_of(from.varName));
    chunk_.add(event);
  }

  void add(const CUpti_ActivityOpenAccLaunch& from) {
    OpenAccEvent event = openacc_event(from);
    event.gangs = from.numGangs;
    event.workers = from.numWorkers;
    event.vector_length = from.vectorLength;
    event.subject = chunk_.text(text_of(from.kernelName));
    chunk_.add(event);
  }

 private:
  void add_migration(const CUpti_ActivityUnifiedMemoryCounter2& from, uint32_t source,
                     uint32_t destination) {
    Migration migration{Time(from.start), Time(from.end), from.value, from.address};
    migration.device = destination == kNull32 ? source : destination;
    migration.source_device = source;
    migration.destination_device = destination;
    migration.counter_kind = from.counterKind;
    migration.cause_kind = from.flags;
    chunk_.add(migration);
  }

  void add_page_fault(const CUpti_ActivityUnifiedMemoryCounter2& from) {
    PageFault fault{Time(from.start), Time(has_duration(from) ? from.end : from.start),
                    from.address};
    fault.counter_kind = from.counterKind;
    switch (from.counterKind) {
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
        fault.faults = from.value;
        fault.device = from.srcId;
        fault.access_kind = from.flags;
        break;
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT:
        fault.faults = fault.on_cpu = 1;
        fault.instruction = from.value;
        break;
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING:
        fault.bytes = from.value;
        fault.on_cpu = (from.flags & CUPTI_ACTIVITY_FLAG_THRASHING_IN_CPU) != 0;
        if (from.srcId) fault.device = __builtin_ctz(from.srcId);  // the first GPU involved
        break;
      default:
        fault.on_cpu = (from.flags & CUPTI_ACTIVITY_FLAG_THROTTLING_IN_CPU) != 0;
        if (!fault.on_cpu) fault.device = from.srcId;
    }
    chunk_.add(fault);
  }

  template <class Activity>
  OpenAccEvent openacc_event(const Activity& from) {
    OpenAccEvent event{Time(from.start), Time(from.end)};
    event.file = chunk_.text(text_of(from.srcFile));
    event.function = chunk_.text(text_of(from.funcName));
    if (int32_t(from.lineNo) > 0) event.line = from.lineNo;
    event.thread = from.cuThreadId;
    event.event_kind = from.eventKind;
    event.construct_kind = from.parentConstruct;
    event.implicit = from.implicit != 0;
    return event;
  }

  template <class Activity>
  bool is_unwanted(const Activity& from) const {
    if (from.graphNodeId && recorder_.unwanted.contains(recorder_.unwrap(from.correlationId)))
      return true;
    const bool is_kernel = std::is_same_v<Activity, CUpti_ActivityKernel9>;
    const bool stays_traced = !can_pause_kernels(version_) && (is_kernel || from.graphNodeId);
    // Work that is launched just as tracing is switched off can be left without times.
    return (stays_traced || !has_times(from)) &&
           recorder_.window_launches.is_outside(recorder_.unwrap(from.correlationId), from.start);
  }

  template <class Activity>
  void fill_work(GpuWork& work, const Activity& from, bool is_distorted = false) {
    if (!is_distorted && has_times(from)) {
      work.start_ns = Time(from.start);
      work.end_ns = Time(from.end);
    } else if (!is_distorted) {
      recorder_.health.count(Count::kUntimed);
    }
    work.correlation = recorder_.unwrap(from.correlationId);
    work.device = from.deviceId;
    work.context = from.contextId;
    work.stream = from.streamId;
    if (from.graphNodeId) {
      work.graph = from.graphId;
      work.graph_node = from.graphNodeId;
      if (const uint64_t stack = recorder_.graph_node_stacks.find(from.graphNodeId))
        work.stack = stack;
    }
  }

  template <class Activity>
  Copy copy_of(const Activity& from) {
    Copy copy;
    fill_work(copy, from);
    copy.bytes = from.bytes;
    copy.copy_kind = from.copyKind;
    copy.source_kind = from.srcKind;
    copy.destination_kind = from.dstKind;
    return copy;
  }

  const uint32_t version_;
  Recorder& recorder_;
  Chunk& chunk_;
};

// Calls `use` with the record as its own struct. False for a kind that we did not ask for.
template <class Use>
bool visit(const CUpti_Activity& activity, Use use) {
  const void* record = &activity;
  switch (activity.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return use(*static_cast<const CUpti_ActivityKernel9*>(record)), true;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return use(*static_cast<const CUpti_ActivityMemcpy6*>(record)), true;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return use(*static_cast<const CUpti_ActivityMemcpyPtoP4*>(record)), true;
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return use(*static_cast<const CUpti_ActivityMemset4*>(record)), true;
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return use(*static_cast<const CUpti_ActivityDevice5*>(record)), true;
    case CUPTI_ACTIVITY_KIND_CONTEXT:
      return use(*static_cast<const CUpti_ActivityContext3*>(record)), true;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return use(*static_cast<const CUpti_ActivityOverhead3*>(record)), true;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return use(*static_cast<const CUpti_ActivityUnifiedMemoryCounter2*>(record)), true;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return use(*static_cast<const CUpti_ActivityMemory4*>(record)), true;
    case CUPTI_ACTIVITY_KIND_OPENACC_DATA:
      return use(*static_cast<const CUpti_ActivityOpenAccData*>(record)), true;
    case CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH:
      return use(*static_cast<const CUpti_ActivityOpenAccLaunch*>(record)), true;
    case CUPTI_ACTIVITY_KIND_OPENACC_OTHER:
      return use(*static_cast<const CUpti_ActivityOpenAccOther*>(record)), true;
    default:
      return false;
  }
}

bool has_ended(const CUpti_ActivityDevice5& device, uint64_t) { return device.name; }
bool has_ended(const CUpti_ActivityContext3& context, uint64_t) { return context.contextId; }

// Some records have no end time that would show them to be complete, so we wait until they are old.
bool has_settled(uint64_t time_ns, uint64_t now_ns) {
  return time_ns && time_ns + 50'000'000 < now_ns;
}
bool has_ended(const CUpti_ActivityMemory4& event, uint64_t now_ns) {
  return has_settled(event.timestamp, now_ns);
}
bool has_ended(const CUpti_ActivityUnifiedMemoryCounter2& event, uint64_t now_ns) {
  return has_settled(has_duration(event) ? event.end : event.start, now_ns);
}

template <class Timed>
bool has_ended(const Timed& record, uint64_t now_ns) {
  return record.start && record.start <= record.end && record.end <= now_ns;
}

}  // namespace

void add_activity(const CUpti_Activity& activity, uint32_t cupti_version, Recorder& recorder,
                  Chunk& chunk) {
  Translator translator(cupti_version, recorder, chunk);
  if (!visit(activity, [&](const auto& record) { translator.add(record); })) {
    recorder.health.count(Count::kUnknownKind);
  }
}

bool is_finished(const CUpti_Activity& activity, uint64_t now_ns) {
  bool finished = false;
  visit(activity, [&](const auto& record) { finished = has_ended(record, now_ns); });
  return finished;
}

}  // namespace gputime
