// Our own NVTX. It is cheaper than CUPTI's, and works before the first CUDA call and with no GPU.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <initializer_list>

#include "host/collective_counts.hpp"
#include "host/nvtx_names.hpp"
#include "host/nvtx_payloads.hpp"
#include "os/os.hpp"
#include "os/utf8.hpp"
#include "session/cuda_tracing.hpp"
#include "session/recorder.hpp"

namespace gputime {
namespace {

using Attributes = const nvtxEventAttributes_t*;
using Domain = const RangeDomain*;

constexpr uint64_t kHoldsWindow = uint64_t{1} << 63;  // in the id of a started range

// The text of a message, in whichever of NVTX's three forms it came.
class Message {
 public:
  Message(const char* text) : view_(text ? text : "") {}
  Message(std::string_view text) : view_(text) {}
  Message(const wchar_t* text) { set_wide(text); }
  Message(Attributes attributes) {
    if (!attributes || attributes->size < sizeof *attributes) return;
    const nvtxMessageValue_t& message = attributes->message;
    if (!message.ascii) return;
    if (attributes->messageType == NVTX_MESSAGE_TYPE_ASCII) view_ = message.ascii;
    if (attributes->messageType == NVTX_MESSAGE_TYPE_UNICODE) set_wide(message.unicode);
    if (attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
      view_ = *reinterpret_cast<const std::string*>(message.registered);
    }
  }
  Message(const Message&) = delete;

  std::string_view text() const { return view_; }

 private:
  void set_wide(const wchar_t* text) {
    guarded([&] { view_ = converted_ = to_utf8(text); });
  }

  std::string converted_;
  std::string_view view_;
};

RangeEdge edge_now(const ThreadState& thread, Domain domain, uint32_t depth = 0) {
  return {os::now_ns(), domain, thread.recorder.window.epoch(), depth};
}

Domain or_default(Domain domain) { return domain ? domain : &default_domain(); }

// Collectives are counted between recording windows too, since ranks open theirs at different
// times.
void note_collective(Domain domain, const nvtxPayloadData_t* payloads, std::string_view name) {
  static CollectiveCounts counts;
  ThreadState* const thread = payloads ? Recorder::this_thread() : nullptr;
  std::optional<CollectiveCall> call = thread ? collective_in(domain, *payloads) : std::nullopt;
  if (!call) return;
  const bool moves_data = call->bytes != kNull64;
  if (moves_data) thread->collectives.add(call->communicator, call->bytes, name);
  // Only two ranks take part in a send, so the others cannot count it.
  if (moves_data && name != "ncclSend" && name != "ncclRecv")
    call->sequence = counts.next(call->communicator);
  call->start_ns = Time(os::now_ns());
  if (moves_data ? RecordingWindow::is_open(thread->recorder.window.epoch())
                 : call->ranks != kNull32)
    thread->emit(CollectiveCalled{*call}, name);
}

template <class From>
const nvtxPayloadData_t* payloads_of(From) {
  return nullptr;
}

const nvtxPayloadData_t* payloads_of(Attributes attributes) {
  const bool has_some = attributes && attributes->size >= sizeof *attributes &&
                        attributes->payloadType == NVTX_PAYLOAD_TYPE_EXT &&
                        attributes->reserved0 > 0;
  return has_some ? reinterpret_cast<const nvtxPayloadData_t*>(attributes->payload.ullValue)
                  : nullptr;
}

template <class From>
int push_in(Domain domain, From from) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return NVTX_NO_PUSH_POP_TRACKING;
  domain = or_default(domain);
  const Message message(from);
  ThreadState::Ranges& ranges = thread->ranges[domain->index];
  const uint32_t depth = ranges.depth++;
  guarded([&] {
    if (!ranges.window_depth && thread->recorder.window.enter_range(message.text())) {
      ranges.window_depth = ranges.depth;
    }
  });
  thread->open_ranges.push(domain, depth, message.text());
  thread->emit(RangePushed{edge_now(*thread, domain, depth)}, message.text());
  thread->collectives.on_push(domain, message.text());
  note_collective(domain, payloads_of(from), message.text());
  return depth;
}

int pop_in(Domain domain) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return NVTX_NO_PUSH_POP_TRACKING;
  domain = or_default(domain);
  ThreadState::Ranges& ranges = thread->ranges[domain->index];
  if (ranges.depth == 0) return -1;
  const bool holds_window = ranges.window_depth == ranges.depth;
  thread->emit(RangePopped{edge_now(*thread, domain, --ranges.depth)});
  thread->open_ranges.pop(domain, ranges.depth);
  if (holds_window) {
    ranges.window_depth = 0;
    guarded([&] { thread->recorder.window.leave_range(); });
  }
  return ranges.depth;
}

template <class From>
nvtxRangeId_t start_in(Domain domain, From from) {
  static std::atomic<uint64_t> started{0};
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return 0;
  const Message message(from);
  uint64_t id = ++started;
  guarded([&] {
    if (thread->recorder.window.enter_range(message.text())) id |= kHoldsWindow;
  });
  thread->emit(RangeStarted{edge_now(*thread, or_default(domain)), id}, message.text());
  return id;
}

void end_in(Domain domain, nvtxRangeId_t id) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread || id == 0) return;
  thread->emit(RangeEnded{edge_now(*thread, or_default(domain)), id});
  if (id & kHoldsWindow) guarded([&] { thread->recorder.window.leave_range(); });
}

template <class From>
void mark_in(Domain domain, From from) {
  if (ThreadState* const thread = Recorder::this_thread()) {
    thread->emit(Marked{edge_now(*thread, or_default(domain))}, Message(from).text());
  }
}

template <class From>
int push(From from) {
  return push_in(nullptr, from);
}

template <class From>
nvtxRangeId_t start(From from) {
  return start_in(nullptr, from);
}

template <class From>
void mark(From from) {
  mark_in(nullptr, from);
}

int pop() { return pop_in(nullptr); }
void end(nvtxRangeId_t id) { end_in(nullptr, id); }

template <class From>
Domain create_domain(From name) {
  Domain domain = nullptr;
  guarded([&] { domain = domain_named(Message(name).text()); });
  return domain;
}

template <class From>
const std::string* register_message(Domain, From text) {
  const std::string* handle = nullptr;
  guarded([&] { handle = register_string(Message(text).text()); });
  return handle;
}

void label(const char* kind, uint32_t id, const Message& name) {
  ThreadState* const thread = Recorder::this_thread();
  if (thread && id != kNull32) thread->emit(Labelled{os::now_ns(), id, kind}, name.text());
}

template <class From>
void name_thread(uint32_t id, From name) {
  // NVIDIA's own examples have passed pthread_self() here.
  label("thread", id == os::truncated_thread_handle() ? os::thread_id() : id, name);
}

template <class From>
void name_stream(void* stream, From name) {
  label("stream", traced_stream_id(stream), name);
}

template <class From>
void name_device(int device, From name) {
  label("device", device, name);
}

struct Slot {
  template <class Function>
  Slot(unsigned id, Function* function)
      : id(id), function(reinterpret_cast<NvtxFunctionPointer>(function)) {}

  unsigned id;
  NvtxFunctionPointer function;
};

void fill(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module,
          std::initializer_list<Slot> slots) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (!callbacks.GetModuleFunctionTable(module, &table, &size) || !table) return;
  for (const Slot& slot : slots) {
    if (slot.id <= size && table[slot.id]) *table[slot.id] = slot.function;
  }
}

void fill_tables(const NvtxExportTableCallbacks& callbacks) {
  using Narrow = const char*;
  using Wide = const wchar_t*;
  fill(callbacks, NVTX_CB_MODULE_CORE,
       {{NVTX_CBID_CORE_MarkEx, mark<Attributes>},
        {NVTX_CBID_CORE_MarkA, mark<Narrow>},
        {NVTX_CBID_CORE_MarkW, mark<Wide>},
        {NVTX_CBID_CORE_RangeStartEx, start<Attributes>},
        {NVTX_CBID_CORE_RangeStartA, start<Narrow>},
        {NVTX_CBID_CORE_RangeStartW, start<Wide>},
        {NVTX_CBID_CORE_RangeEnd, end},
        {NVTX_CBID_CORE_RangePushEx, push<Attributes>},
        {NVTX_CBID_CORE_RangePushA, push<Narrow>},
        {NVTX_CBID_CORE_RangePushW, push<Wide>},
        {NVTX_CBID_CORE_RangePop, pop},
        {NVTX_CBID_CORE_NameOsThreadA, name_thread<Narrow>},
        {NVTX_CBID_CORE_NameOsThreadW, name_thread<Wide>}});
  fill(callbacks, NVTX_CB_MODULE_CORE2,
       {{NVTX_CBID_CORE2_DomainMarkEx, mark_in<Attributes>},
        {NVTX_CBID_CORE2_DomainRangeStartEx, start_in<Attributes>},
        {NVTX_CBID_CORE2_DomainRangeEnd, end_in},
        {NVTX_CBID_CORE2_DomainRangePushEx, push_in<Attributes>},
        {NVTX_CBID_CORE2_DomainRangePop, pop_in},
        {NVTX_CBID_CORE2_DomainRegisterStringA, register_message<Narrow>},
        {NVTX_CBID_CORE2_DomainRegisterStringW, register_message<Wide>},
        {NVTX_CBID_CORE2_DomainCreateA, create_domain<Narrow>},
        {NVTX_CBID_CORE2_DomainCreateW, create_domain<Wide>}});
  fill(callbacks, NVTX_CB_MODULE_CUDA,
       {{NVTX_CBID_CUDA_NameCuDeviceA, name_device<Narrow>},
        {NVTX_CBID_CUDA_NameCuDeviceW, name_device<Wide>},
        {NVTX_CBID_CUDA_NameCuStreamA, name_stream<Narrow>},
        {NVTX_CBID_CUDA_NameCuStreamW, name_stream<Wide>}});
  fill(callbacks, NVTX_CB_MODULE_CUDART,
       {{NVTX_CBID_CUDART_NameCudaDeviceA, name_device<Narrow>},
        {NVTX_CBID_CUDART_NameCudaDeviceW, name_device<Wide>},
        {NVTX_CBID_CUDART_NameCudaStreamA, name_stream<Narrow>},
        {NVTX_CBID_CUDART_NameCudaStreamW, name_stream<Wide>}});
}

std::atomic<const nvtxPayloadEntryTypeInfo_t*> payload_types{nullptr};

// The payload extension has its own form of each event, and a range may begin in one form and end
// in the other.
void fill_payload_slots(const nvtxExtModuleSegment_t& segment) {
  using Payloads = const nvtxPayloadData_t*;
  static constexpr auto name = [](Domain domain, Payloads payloads, size_t count) {
    return message_in(or_default(domain), payloads, count);
  };
  const auto fill = [&](size_t slot, auto function) {
    if (slot < segment.slotCount)
      segment.functionSlots[slot] = reinterpret_cast<intptr_t>(+function);
  };
  fill(NVTX3EXT_CBID_nvtxPayloadSchemaRegister,
       [](Domain domain, const nvtxPayloadSchemaAttr_t* schema) {
         uint64_t id = 0;
         if (schema)
           guarded([&] { id = register_schema(or_default(domain), *schema, payload_types); });
         return id;
       });
  fill(NVTX3EXT_CBID_nvtxMarkPayload, [](Domain domain, Payloads payloads, size_t count) {
    mark_in(domain, name(domain, payloads, count));
  });
  fill(NVTX3EXT_CBID_nvtxRangePushPayload, [](Domain domain, Payloads payloads, size_t count) {
    return push_in(domain, name(domain, payloads, count));
  });
  fill(NVTX3EXT_CBID_nvtxRangePopPayload, [](Domain domain, Payloads payloads, size_t count) {
    // NCCL knows a new communicator's id only at the end of the range that makes it.
    note_collective(or_default(domain), count ? payloads : nullptr, {});
    return pop_in(domain);
  });
  fill(NVTX3EXT_CBID_nvtxRangeStartPayload, [](Domain domain, Payloads payloads, size_t count) {
    return start_in(domain, name(domain, payloads, count));
  });
  fill(NVTX3EXT_CBID_nvtxRangeEndPayload,
       [](Domain domain, nvtxRangeId_t id, Payloads, size_t) { end_in(domain, id); });
  fill(NVTX3EXT_CBID_nvtxDomainIsEnabled, [](Domain) { return uint8_t{1}; });
}

}  // namespace
}  // namespace gputime

// Every module that uses NVTX has tables of its own, and calls this once for them.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_export_table) {
  const void* callbacks = get_export_table(NVTX_ETID_CALLBACKS);
  if (!callbacks || !gputime::Recorder::can_enter()) return 0;
  gputime::fill_tables(*static_cast<const NvtxExportTableCallbacks*>(callbacks));
  return 1;
}

// It always succeeds, because a module may unload an injection library that refuses.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(
    nvtxExtModuleInfo_t* module) {
  if (module && module->moduleId == NVTX_EXT_PAYLOAD_MODULEID && module->segmentsCount) {
    gputime::payload_types = static_cast<const nvtxPayloadEntryTypeInfo_t*>(module->extInfo);
    gputime::fill_payload_slots(module->segments[0]);
  }
  return 1;
}
