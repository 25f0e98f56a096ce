#include "activity/activity_stream.hpp"

#include <cstdlib>
#include <thread>

#include "activity/activity_records.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

using namespace std::chrono_literals;

// How long a program that exits with work still queued is given to finish it.
constexpr auto kExitGrace = 500ms;

constexpr uint64_t kWithheldAfterNs = 120'000'000;
constexpr size_t kMaxWithheldBytes = 48 << 20;

constexpr CUpti_ActivityKind kEssentialKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_OVERHEAD};

constexpr CUpti_ActivityUnifiedMemoryCounterKind kUnifiedMemoryCounters[] = {
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THROTTLING};
constexpr uint32_t kMigrationCounters = 2;  // all that GPUs before Pascal have

}  // namespace

bool ActivityStream::start() {
  instance_ = this;
  if (cupti_.set_thread_id_type) cupti_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  if (cupti_.set_attribute) {
    // Otherwise CUPTI clears each buffer on the thread that is launching.
    uint8_t yes = 1, no = 0;
    size_t bytes = sizeof yes;
    cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &bytes, &yes);
    // With buffers for each thread, one unfinished kernel keeps all later records from being
    // filled.
    cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &bytes, &no);
    if (size_t wanted = recorder_.settings.device_buffer_bytes) {
      bytes = sizeof wanted;
      cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, &bytes, &wanted);
    }
  }
  return succeeded(cupti_.register_clock(os::now_ns), "setting the clock") &&
         succeeded(cupti_.register_buffer_callbacks(lend_buffer, take_buffer), "lending buffers") &&
         succeeded(cupti_.enable(CUPTI_ACTIVITY_KIND_DEVICE), "listing devices");
}

void ActivityStream::catch_up() {
  // Attaching again makes CUPTI 13.0 drop one record, before anything of the program's is traced.
  size_t dropped = 0;
  if (cupti_.count_dropped) cupti_.count_dropped(nullptr, 0, &dropped);
  if (cupti_.enable_and_dump) cupti_.enable_and_dump(CUPTI_ACTIVITY_KIND_DEVICE);
}

void ActivityStream::stop() {
  cupti_.disable(CUPTI_ACTIVITY_KIND_DEVICE);
  uint8_t no = 0;  // the next tool's buffers may not be zeroed
  size_t bytes = sizeof no;
  if (cupti_.set_attribute)
    cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &bytes, &no);
  const std::lock_guard lock(kinds_mutex_);
  extra_kinds_.resize(1);  // the others need a set-up that does not outlive CUPTI's
}

void ActivityStream::set_tracing(bool on) {
  const std::lock_guard lock(kinds_mutex_);
  is_tracing_ = on;
  if (!wants_peer_copies_) recorder_.health.note("peer_copies", "given up");  // in each recording
  for (CUpti_ActivityKind kind : kEssentialKinds) {
    if (kind == CUPTI_ACTIVITY_KIND_MEMCPY2 && !wants_peer_copies_) continue;
    const bool is_kernel = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (is_kernel && recorder_.settings.serial_kernels) kind = CUPTI_ACTIVITY_KIND_KERNEL;
    if (on) {
      succeeded(cupti_.enable(kind), "enabling tracing");
    } else {
      cupti_.disable(kind);
    }
  }
  for (const ExtraKind& extra : extra_kinds_) switch_extra(extra);
}

// With these traced, launching one of JAX's graphs reads freed memory, and the program ends with a
// launch failure or a segfault. Giving up at a graph's first update is too late.
void ActivityStream::give_up_peer_copies() {
  if (!wants_peer_copies_) return;
  const std::lock_guard lock(kinds_mutex_);
  cupti_.disable(CUPTI_ACTIVITY_KIND_MEMCPY2);
  recorder_.health.note("peer_copies", "given up");
  wants_peer_copies_ = false;
}

void ActivityStream::add_extra(const ExtraKind& extra) {
  const std::lock_guard lock(kinds_mutex_);
  extra_kinds_.push_back(extra);
  if (is_tracing_) switch_extra(extra);
}

void ActivityStream::switch_extra(const ExtraKind& extra) {
  if (is_tracing_) {
    note_outcome(extra.feature, cupti_.enable(extra.kind));
  } else {
    cupti_.disable(extra.kind);
  }
}

bool ActivityStream::note_outcome(const char* feature, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return true;
  recorder_.health.note(std::string(feature) + "_error", cupti_.describe(result));
  return false;
}

void ActivityStream::add_unified_memory() {
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto kind : kUnifiedMemoryCounters) {
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  }
  const auto configure = [&](uint32_t count) {
    const auto function = cupti_.configure_unified_memory;
    return function ? function(counters.data(), count) : CUPTI_ERROR_NOT_SUPPORTED;
  };
  if (note_outcome("page_faults", configure(counters.size())) ||
      note_outcome("unified_memory", configure(kMigrationCounters))) {
    add_extra({CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, "unified_memory"});
  }
}

void ActivityStream::add_openacc(void* register_callback, void* unregister_callback,
                                 void* look_up) {
  const auto start = cupti_.initialize_openacc;
  if (!note_outcome("openacc", start ? start(register_callback, unregister_callback, look_up)
                                     : CUPTI_ERROR_NOT_SUPPORTED)) {
    return;
  }
  for (const auto kind : {CUPTI_ACTIVITY_KIND_OPENACC_DATA, CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH,
                          CUPTI_ACTIVITY_KIND_OPENACC_OTHER}) {
    add_extra({kind, "openacc"});
  }
}

bool ActivityStream::succeeded(CUptiResult result, const char* step) {
  if (result == CUPTI_SUCCESS) return true;
  recorder_.health.note("cupti_error", std::string(step) + " gave " + cupti_.describe(result));
  return false;
}

void ActivityStream::flush() {
  cupti_.flush_all(0);
  // Forcing costs the times of whatever is still running, so it is kept for saving memory.
  if (read_withheld() > kMaxWithheldBytes) cupti_.flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  submit();
}

void ActivityStream::flush_for_exit() {
  const Deadline deadline = std::chrono::steady_clock::now() + kExitGrace;
  flush();
  while (!buffers_.lent().empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
    flush();
  }
  cupti_.flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  submit();
}

void ActivityStream::submit() {
  size_t dropped = 0;
  if (cupti_.count_dropped && cupti_.count_dropped(nullptr, 0, &dropped) == CUPTI_SUCCESS) {
    recorder_.health.count(Count::kDroppedByCupti, dropped);
  }
  const std::lock_guard lock(chunk_mutex_);
  if (chunk_.records()) recorder_.writer.submit(chunk_.seal());
}

void CUPTIAPI ActivityStream::lend_buffer(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  ActivityStream& self = *instance_;
  *max_records = 0;
  *buffer = nullptr;
  if (Recorder::existing() != &self.recorder_) {  // a forked child: the pool may be locked for good
    *buffer = static_cast<uint8_t*>(std::calloc(1, *bytes = 4096));
  } else {
    guarded([&] {
      if (Buffer* lent = self.buffers_.lend()) *buffer = lent->data(), *bytes = lent->bytes;
    });
  }
  if (!*buffer) *bytes = 0;
}

void CUPTIAPI ActivityStream::take_buffer(CUcontext, uint32_t, uint8_t* data, size_t, size_t used) {
  ActivityStream& self = *instance_;
  if (!data || Recorder::existing() != &self.recorder_) return;
  const std::lock_guard lock(self.chunk_mutex_);
  guarded([&] { self.read_returned(Buffer::holding(data), used); });
  guarded([&] { self.buffers_.take_back(Buffer::holding(data), used); });
}

void ActivityStream::read_returned(Buffer& buffer, size_t used) {
  auto* activity = static_cast<CUpti_Activity*>(buffer.last_read);
  CUptiResult result;
  while ((result = cupti_.next_record(buffer.data(), used, &activity)) == CUPTI_SUCCESS) {
    add(buffer, activity);
  }
  // The rest of this buffer cannot be stepped through; how many records it held is unknown.
  if (used && result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
    recorder_.health.count(Count::kDroppedByCupti);
  }
}

// CUPTI returns buffers in order, so one long or hung kernel holds back everything after it. But it
// fills in each record as its work ends, and the memory is ours, so we read on up to the first
// record that is not whole. Returns how much has been read from buffers that are still lent.
size_t ActivityStream::read_withheld() {
  const std::lock_guard lock(chunk_mutex_);
  const uint64_t now_ns = os::now_ns();
  const std::vector<Buffer*> lent = buffers_.lent();
  if (lent.empty() || lent.front()->lent_ns + kWithheldAfterNs > now_ns) return 0;

  size_t read_bytes = 0;
  for (Buffer* buffer : lent) {
    auto* activity = static_cast<CUpti_Activity*>(buffer->last_read);
    while (cupti_.next_record(buffer->data(), buffer->bytes, &activity) == CUPTI_SUCCESS &&
           is_finished(*activity, now_ns)) {
      add(*buffer, activity);
    }
    if (buffer->last_read) read_bytes += static_cast<uint8_t*>(buffer->last_read) - buffer->data();
  }
  return read_bytes;
}

void ActivityStream::add(Buffer& buffer, CUpti_Activity* activity) {
  buffer.last_read = activity;
  add_activity(*activity, cupti_.version, recorder_, chunk_);
  if (chunk_.full()) recorder_.writer.submit(chunk_.seal());
}

}  // namespace gputime
