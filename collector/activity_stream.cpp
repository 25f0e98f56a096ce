#include "activity_stream.hpp"

#include <cstdlib>
#include <thread>

#include "activity_records.hpp"
#include "os.hpp"

namespace gputime {
namespace {

using namespace std::chrono_literals;

// How long a program that exits with work still queued is given to finish it.
constexpr auto kExitGrace = 500ms;

constexpr CUpti_ActivityKind kTracedKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_OVERHEAD};

}  // namespace

bool ActivityStream::start() {
  instance_ = this;
  if (cupti_.set_thread_id_type) cupti_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  if (cupti_.set_attribute) {
    // Otherwise CUPTI clears each buffer on the thread that is launching.
    uint8_t zeroed = 1;
    size_t bytes = sizeof zeroed;
    cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &bytes, &zeroed);
  }
  return succeeded(cupti_.register_clock(os::now_ns), "setting the clock") &&
         succeeded(cupti_.register_buffer_callbacks(lend_buffer, take_buffer), "lending buffers") &&
         succeeded(cupti_.enable(CUPTI_ACTIVITY_KIND_DEVICE), "listing devices");
}

void ActivityStream::set_tracing(bool on) {
  for (const CUpti_ActivityKind kind : kTracedKinds) {
    if (on) {
      succeeded(cupti_.enable(kind), "enabling tracing");
    } else {
      cupti_.disable(kind);
    }
  }
}

bool ActivityStream::succeeded(CUptiResult result, const char* step) {
  if (result == CUPTI_SUCCESS) return true;
  recorder_.health.note("cupti_error", std::string(step) + " gave " + cupti_.describe(result));
  return false;
}

void ActivityStream::flush() {
  cupti_.flush_all(0);
  submit();
}

void ActivityStream::flush_for_exit() {
  const Deadline deadline = std::chrono::steady_clock::now() + kExitGrace;
  flush();
  while (buffers_.any_lent() && std::chrono::steady_clock::now() < deadline) {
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
  if (Recorder::existing() == &self.recorder_) {
    *buffer = self.buffers_.lend(*bytes);
  } else {  // a forked child, where the pool's lock may be held for good
    *buffer = static_cast<uint8_t*>(std::calloc(1, *bytes = 4096));
  }
  if (!*buffer) *bytes = 0;
}

void CUPTIAPI ActivityStream::take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t,
                                          size_t used) {
  ActivityStream& self = *instance_;
  if (!buffer || Recorder::existing() != &self.recorder_) return;
  guarded([&] { self.read(buffer, used); });
  guarded([&] { self.buffers_.take_back(buffer, used); });
}

void ActivityStream::read(uint8_t* buffer, size_t used) {
  const std::lock_guard lock(chunk_mutex_);
  CUpti_Activity* activity = nullptr;
  CUptiResult result;
  while ((result = cupti_.next_record(buffer, used, &activity)) == CUPTI_SUCCESS) {
    add_activity(*activity, cupti_.version, recorder_, chunk_);
    if (chunk_.full()) recorder_.writer.submit(chunk_.seal());
  }
  // The rest of this buffer cannot be stepped through; how many records it held is unknown.
  if (used && result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
    recorder_.health.count(Count::kDroppedByCupti);
  }
}

}  // namespace gputime
