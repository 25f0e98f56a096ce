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
  const auto succeeded = [&](CUptiResult result, const char* step) {
    return cupti_.check(result, step, recorder_.health);
  };
  return succeeded(cupti_.register_clock(os::now_ns), "setting the clock") &&
         succeeded(cupti_.register_buffer_callbacks(lend_buffer, take_buffer), "lending buffers") &&
         succeeded(cupti_.enable(CUPTI_ACTIVITY_KIND_DEVICE), "listing devices") &&
         succeeded(cupti_.enable(CUPTI_ACTIVITY_KIND_CONTEXT), "listing contexts");
}

void ActivityStream::catch_up() {
  // Attaching again makes CUPTI 13.0 drop one record, before anything of the program's is traced.
  size_t dropped = 0;
  if (cupti_.count_dropped) cupti_.count_dropped(nullptr, 0, &dropped);
  if (!cupti_.enable_and_dump) return;
  cupti_.enable_and_dump(CUPTI_ACTIVITY_KIND_DEVICE);
  cupti_.enable_and_dump(CUPTI_ACTIVITY_KIND_CONTEXT);
}

void ActivityStream::stop() {
  cupti_.disable(CUPTI_ACTIVITY_KIND_DEVICE);
  cupti_.disable(CUPTI_ACTIVITY_KIND_CONTEXT);
  uint8_t no = 0;  // the next tool's buffers may not be zeroed
  size_t bytes = sizeof no;
  if (cupti_.set_attribute)
    cupti_.set_attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &bytes, &no);
}

void ActivityStream::flush() {
  cupti_.flush_all(0);
  // A forced flush loses the times of work that is still running, so we force one only to save
  // memory.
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
