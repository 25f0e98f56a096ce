// OpenACC's entry point: a runtime calls acc_register_library in each library in ACC_PROFLIB.
// libgomp does so in every OpenMP process too, so nothing starts until a region is reached.
#include <cupti.h>

#include <algorithm>

#include "os/os.hpp"
#include "session/cuda_tracing.hpp"
#include "stacks/native_stacks.hpp"

namespace gputime {
namespace {

// The tools interface, as the OpenACC standard lays it out. Compilers other than GCC ship no
// header.
enum Event {
  kDeviceInitStart = 1,
  kEnterDataStart = 10,
  kExitDataStart = 12,
  kUpdateStart = 14,
  kComputeStart = 16,
  kLaunchStart = 18,
  kUploadStart = 20,
  kDownloadStart = 22,
  kWaitStart = 24,
};
constexpr int kDataConstruct = 3, kHostDataConstruct = 6;

struct EventInfo {
  int event, valid_bytes, construct, implicit;
  void* tool_info;
  const char* subject;  // from here on, only for launches and transfers
  size_t sizes[3];      // gangs, workers and vector length; or bytes
};

using Callback = void (*)(void* profiling_info, EventInfo* event_info, void* api_info);
using Register = void (*)(int event, Callback callback, int mode);

constexpr std::pair<Event, CUpti_OpenAccEventKind> kKinds[] = {
    {kDeviceInitStart, CUPTI_OPENACC_EVENT_KIND_DEVICE_INIT},
    {kEnterDataStart, CUPTI_OPENACC_EVENT_KIND_ENTER_DATA},
    {kExitDataStart, CUPTI_OPENACC_EVENT_KIND_EXIT_DATA},
    {kUpdateStart, CUPTI_OPENACC_EVENT_KIND_UPDATE},
    {kComputeStart, CUPTI_OPENACC_EVENT_KIND_COMPUTE_CONSTRUCT},
    {kLaunchStart, CUPTI_OPENACC_EVENT_KIND_ENQUEUE_LAUNCH},
    {kUploadStart, CUPTI_OPENACC_EVENT_KIND_ENQUEUE_UPLOAD},
    {kDownloadStart, CUPTI_OPENACC_EVENT_KIND_ENQUEUE_DOWNLOAD},
    {kWaitStart, CUPTI_OPENACC_EVENT_KIND_WAIT}};

// GCC gives no file or line, but its call into the runtime has the pragma's.
uint64_t place_of(ThreadState& thread, const EventInfo& info, bool is_recording) {
  if (const uint64_t around = thread.openacc.begun.top().stack) return around;
  const bool is_block = info.construct == kDataConstruct || info.construct == kHostDataConstruct;
  if (is_block && info.event == kExitDataStart) return thread.openacc.data_regions.pop();
  const bool opens_block = is_block && info.event == kEnterDataStart;
  if (!is_recording && !opens_block) return kNoStack;
  const uint64_t stack = capture_native_stack(thread, kNoStack);
  if (opens_block) thread.openacc.data_regions.push(stack);
  return stack;
}

void on_start(void*, EventInfo* info, void*) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  const uint32_t epoch = thread->recorder.window.epoch();
  uint64_t stack = kNoStack;
  guarded([&] { stack = place_of(*thread, *info, RecordingWindow::is_open(epoch)); });
  thread->openacc.begun.push({os::now_ns(), stack, uint32_t(info->event), epoch});
}

void on_end(void*, EventInfo* info, void*) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  const OpenAccBegun start = thread->openacc.begun.pop();
  if (start.event + 1 != uint32_t(info->event) || !RecordingWindow::is_open(start.epoch)) return;

  OpenAccEnded ended;
  OpenAccEvent& event = ended.record;
  event.start_ns = Time(start.time_ns);
  event.end_ns = Time(os::now_ns());
  if (start.stack != kNoStack) event.stack = start.stack;
  event.event_kind = std::find_if(std::begin(kKinds), std::end(kKinds), [&](const auto& each) {
                       return each.first == start.event;
                     })->second;
  event.construct_kind = info->construct + 1;  // CUPTI counts from "unknown"
  event.implicit = info->implicit != 0;
  const bool is_transfer = start.event == kUploadStart || start.event == kDownloadStart;
  if (is_transfer) event.bytes = info->sizes[0];
  if (start.event == kLaunchStart) {
    event.gangs = info->sizes[0];
    event.workers = info->sizes[1];
    event.vector_length = info->sizes[2];
  }
  const bool has_subject = (is_transfer || start.event == kLaunchStart) && info->subject;
  thread->emit(ended, has_subject ? info->subject : "");
}

// NVIDIA's runtime may number its events in its own way, which CUPTI knows.
bool is_nvidias(Register register_callback) {
  const std::string path = os::locate_code(reinterpret_cast<uintptr_t>(register_callback)).module;
  return path.find("/libacc") != path.npos || os::find_symbol(nullptr, "__pgi_uacc_enter");
}

}  // namespace
}  // namespace gputime

extern "C" __attribute__((visibility("default"))) void acc_register_library(
    gputime::Register register_callback, void* unregister_callback, void* look_up) {
  using namespace gputime;
  if (!Recorder::can_enter()) return;
  guarded([&] {
    if (is_nvidias(register_callback)) {
      return trace_openacc_through_cupti(reinterpret_cast<void*>(register_callback),
                                         unregister_callback, look_up);
    }
    for (const auto& [start, kind] : kKinds) {
      register_callback(start, on_start, 0);
      register_callback(start + 1, on_end, 0);
    }
  });
}
