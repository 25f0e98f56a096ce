// CUPTI's callback and activity APIs, behaving as measured on real GPUs: one subscriber, buffers
// that come back in order and only when all in them has ended, and records that have no kind until
// then.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "cupti_state.hpp"

namespace {

const std::vector<std::string>& kRuntimeNames =
    *new std::vector<std::string>{"",
                                  "cudaLaunchKernel_v7000",
                                  "cudaLaunchKernel_ptsz_v7000",
                                  "cudaMemcpy_v3020",
                                  "cudaMemcpyAsync_v3020",
                                  "cudaMemcpyPeer_v4000",
                                  "cudaMemset_v3020",
                                  "cudaMalloc_v3020",
                                  "cudaFree_v3020",
                                  "cudaDeviceSynchronize_v3020",
                                  "cudaStreamSynchronize_v3020",
                                  "cudaEventSynchronize_v3020",
                                  "cudaEventRecord_v3020",
                                  "cudaStreamWaitEvent_v3020",
                                  "cudaEventQuery_v3020",
                                  "cudaGraphLaunch_v10000",
                                  "cudaStreamBeginCapture_v10000",
                                  "cudaStreamEndCapture_v10000",
                                  "cudaGetDevice_v3020",
                                  "cudaDeviceReset_v3020",
                                  "cudaProfilerStart_v4000",
                                  "cudaProfilerStop_v4000",
                                  "cudaGetErrorString_v3020",
                                  "cudaStreamQuery_v3020",
                                  "cudaStreamAddCallback_v5000",
                                  "cudaMallocAsync_v11020",
                                  "cudaGraphAddNode_v12020",
                                  "cudaGraphInstantiate_v12000",
                                  "cudaGraphNodeSetEnabled_v11060"};
const std::vector<std::string>& kDriverNames =
    *new std::vector<std::string>{"",
                                  "cuLaunchKernel",
                                  "cuMemAlloc_v2",
                                  "cuCtxSynchronize",
                                  "cuGetProcAddress_v2",
                                  "cuDeviceGetAttribute",
                                  "cuProfilerStart",
                                  "cuProfilerStop",
                                  "cuModuleLoadData",
                                  "cuGraphLaunch",
                                  "cuGraphInstantiateWithFlags",
                                  "cuGraphExecUpdate_v2",
                                  "cuGraphExecKernelNodeSetParams_v2",
                                  "cuGraphExecChildGraphNodeSetParams",
                                  "cuGraphExecDestroy",
                                  "cuGraphAddChildGraphNode",
                                  "cuGraphAddNode_v2",
                                  "cuStreamBeginCapture_v2",
                                  "cuStreamEndCapture",
                                  "cuStreamWaitValue32_v2",
                                  "cuCtxWaitEvent"};

struct Unfinished {
  CUpti_Activity* record;
  CUpti_ActivityKind kind;
  uint64_t end_ns;
};

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t size = 0, used = 0;
  std::vector<Unfinished> unfinished;
};

struct State {
  std::atomic<CUpti_CallbackFunc> callback{nullptr};
  void* user_data = nullptr;
  std::atomic<bool> driver_ready{false}, callback_on[CUPTI_CB_DOMAIN_SIZE][64] = {},
                                         kind_on[128] = {};
  std::atomic<uint32_t> correlation{0};
  std::atomic<size_t> dropped{0};
  std::atomic<CUpti_TimestampCallbackFunc> clock{nullptr};
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::mutex mutex, delivery_mutex;
  std::deque<Buffer> buffers;  // the last is being filled
};

State& state = *new State;
thread_local uint32_t outer_correlation = 0;

const int fork_handlers = pthread_atfork([] { state.mutex.lock(); }, [] { state.mutex.unlock(); },
                                         [] { state.mutex.unlock(); });

// Older releases have shorter records.
size_t record_size(CUpti_ActivityKind kind) {
  const bool is_old = fake::cupti_version() < 26;
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return is_old ? sizeof(CUpti_ActivityKernel8) : sizeof(CUpti_ActivityKernel10);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return is_old ? sizeof(CUpti_ActivityMemcpy5) : sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return is_old ? sizeof(CUpti_ActivityDevice4) : sizeof(CUpti_ActivityDevice5);
    case CUPTI_ACTIVITY_KIND_CONTEXT:
      return sizeof(CUpti_ActivityContext3);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return is_old ? sizeof(CUpti_ActivityOverhead) : sizeof(CUpti_ActivityOverhead3);
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return is_old ? sizeof(CUpti_ActivityUnifiedMemoryCounter2)
                    : sizeof(CUpti_ActivityUnifiedMemoryCounter3);
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return is_old ? sizeof(CUpti_ActivityMemory3) : sizeof(CUpti_ActivityMemory4);
    case CUPTI_ACTIVITY_KIND_OPENACC_DATA:
      return sizeof(CUpti_ActivityOpenAccData);
    case CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH:
      return sizeof(CUpti_ActivityOpenAccLaunch);
    case CUPTI_ACTIVITY_KIND_OPENACC_OTHER:
      return sizeof(CUpti_ActivityOpenAccOther);
    default:
      return 16;
  }
}

uint32_t* kind_of(const void* record) { return static_cast<uint32_t*>(const_cast<void*>(record)); }

void reveal_finished(Buffer& buffer, bool forced) {
  const uint64_t now_ns = fake::now_ns();
  const auto reveal = [&](const Unfinished& each) {
    if (each.end_ns > now_ns && !forced) return false;
    if (each.end_ns > now_ns && each.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      auto* kernel = reinterpret_cast<CUpti_ActivityKernel8*>(each.record);
      kernel->start = kernel->end = 0;
    }
    __atomic_store_n(kind_of(each.record), each.kind, __ATOMIC_RELEASE);
    return true;
  };
  auto& records = buffer.unfinished;
  records.erase(std::remove_if(records.begin(), records.end(), reveal), records.end());
}

void deliver(bool is_flush, bool forced) {
  const std::lock_guard in_order(state.delivery_mutex);
  std::vector<Buffer> ready;
  {
    const std::lock_guard lock(state.mutex);
    auto& buffers = state.buffers;
    for (Buffer& buffer : buffers) reveal_finished(buffer, forced);
    while (buffers.size() > (is_flush ? 0 : 1) && buffers.front().unfinished.empty()) {
      ready.push_back(buffers.front());
      buffers.pop_front();
    }
  }
  for (const Buffer& buffer : ready)
    state.complete(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
}

}  // namespace

namespace fake {

uint64_t now_ns() {
  if (const auto clock = state.clock.load()) return clock();
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

uint32_t cupti_version() {
  static const char* const text = getenv("DOUBLE_CUPTI_VERSION");
  return text ? atoi(text) : CUPTI_API_VERSION;
}

int api_call(const std::string& name, const void* parameters, const char* symbol,
             const std::function<int(uint32_t)>& body) {
  const bool is_runtime = name.rfind("cuda", 0) == 0;
  const auto domain = is_runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
  const auto& names = is_runtime ? kRuntimeNames : kDriverNames;
  const size_t id =
      std::find_if(names.begin(), names.end(),
                   [&](const std::string& each) {
                     return each.rfind(name, 0) == 0 && (each + '_')[name.size()] == '_';
                   }) -
      names.begin();
  if (id == names.size()) abort();

  const bool is_outer = outer_correlation == 0;
  while (outer_correlation == 0) outer_correlation = ++state.correlation;
  int result = 0;
  CUpti_CallbackData data{};
  data.functionName = name.c_str();
  data.functionParams = parameters;
  data.symbolName = symbol;
  data.context = reinterpret_cast<CUcontext>(&state);
  data.correlationId = outer_correlation;
  const bool saw_entry = state.callback_on[domain][id];
  if (saw_entry) state.callback.load()(state.user_data, domain, id, &data);
  result = body(outer_correlation);
  data.callbackSite = CUPTI_API_EXIT;
  data.functionReturnValue = &result;
  const bool sees_exit = state.callback_on[domain][id];
  if (sees_exit) state.callback.load()(state.user_data, domain, id, &data);
  const bool stays_inside = saw_entry && !sees_exit && state.callback;
  if (is_outer && !stays_inside) outer_correlation = 0;
  return result;
}

void announce(CUpti_CallbackIdResource id, void* descriptor) {
  CUpti_ResourceData resource{};
  resource.resourceDescriptor = descriptor;
  if (state.callback_on[CUPTI_CB_DOMAIN_RESOURCE][id]) {
    state.callback.load()(state.user_data, CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
  }
}

void finish_init() {
  state.driver_ready = true;
  announce(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, nullptr);
}

void shut_down(const char* message) {
  CUpti_StateData fatal{};
  fatal.notification = {CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, message};
  const auto id = CUPTI_CBID_STATE_FATAL_ERROR;
  if (state.callback_on[CUPTI_CB_DOMAIN_STATE][id]) {
    state.callback.load()(state.user_data, CUPTI_CB_DOMAIN_STATE, id, &fatal);
  }
  deliver(true, true);
  cuptiUnsubscribe(nullptr);
  cuptiFinalize();
}

void set_next_correlation(uint32_t id) { state.correlation = id - 1; }
void drop_records(size_t count) { state.dropped += count; }
bool is_enabled(CUpti_ActivityKind kind) { return state.kind_on[kind]; }
void force_enable(CUpti_ActivityKind kind) { state.kind_on[kind] = true; }

// An untraced launch of a graph writes its ends over those of the latest traced one.
static void overwrite_unread_end(const CUpti_ActivityKernel8& untraced) {
  const std::lock_guard lock(state.mutex);
  CUpti_ActivityKernel8* latest = nullptr;
  for (const Buffer& buffer : state.buffers) {
    for (const Unfinished& each : buffer.unfinished) {
      auto* const kernel = reinterpret_cast<CUpti_ActivityKernel8*>(each.record);
      if (each.kind == untraced.kind && kernel->graphNodeId == untraced.graphNodeId)
        latest = kernel;
    }
  }
  if (latest) latest->end = untraced.end;
}

void add_record(const void* record, uint64_t end_ns) {
  const CUpti_ActivityKind kind = static_cast<const CUpti_Activity*>(record)->kind;
  if (!state.kind_on[kind]) {
    const auto* const kernel = static_cast<const CUpti_ActivityKernel8*>(record);
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->graphNodeId)
      overwrite_unread_end(*kernel);
    return;
  }
  const size_t size = record_size(kind);
  bool filled_one = false;
  {
    const std::lock_guard lock(state.mutex);
    if (state.buffers.empty() || state.buffers.back().used + size > state.buffers.back().size) {
      filled_one = !state.buffers.empty();
      Buffer& buffer = state.buffers.emplace_back();
      size_t max_records;
      state.request(&buffer.bytes, &buffer.size, &max_records);
      if (!buffer.bytes) return state.buffers.pop_back(), drop_records(1);  // the tool declined
    }
    Buffer& buffer = state.buffers.back();
    uint8_t* const place = buffer.bytes + buffer.used;
    std::memcpy(place + sizeof kind, static_cast<const uint8_t*>(record) + sizeof kind,
                size - sizeof kind);
    buffer.used += size;
    buffer.unfinished.push_back({reinterpret_cast<CUpti_Activity*>(place), kind, end_ns});
  }
  if (filled_one) deliver(false, false);
}

}  // namespace fake

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      *text = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
      break;
    case CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED:
      *text = "CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED";
      break;
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
      *text = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
      break;
    default:
      *text = "CUPTI_ERROR_NOT_INITIALIZED";
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* data) {
  if (getenv("DOUBLE_CUPTI_REFUSES")) return CUPTI_ERROR_NOT_INITIALIZED;
  if (state.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.user_data = data;
  state.callback = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                              void* data, CUpti_SubscriberParams* names) {
  if (state.callback)
    std::strncpy(names->oldSubscriberName, "my own tracer", names->oldSubscriberSize);
  return cuptiSubscribe(handle, callback, data);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  for (auto& domain : state.callback_on) std::fill(std::begin(domain), std::end(domain), false);
  state.callback = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  std::fill(std::begin(state.kind_on), std::end(state.kind_on), false);
  state.correlation = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain) {
  return CUPTI_SUCCESS;
}

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  NvtxFunctionTable table;
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_export_table(NVTX_ETID_CALLBACKS));
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, nullptr);
  *table[NVTX_CBID_CORE_RangePushA] = [] {
    state.callback.load()(state.user_data, CUPTI_CB_DOMAIN_NVTX, 0, nullptr);
  };
  return 1;
}

extern "C" CUptiResult cuptiDeviceGetNumEventDomains(CUdevice, uint32_t*) {
  return CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  const auto& names = domain == CUPTI_CB_DOMAIN_RUNTIME_API ? kRuntimeNames : kDriverNames;
  if (id >= names.size()) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names[id].c_str();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (domain > CUPTI_CB_DOMAIN_RESOURCE && domain != CUPTI_CB_DOMAIN_STATE)
    return CUPTI_ERROR_INVALID_PARAMETER;
  state.callback_on[domain][id] = on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  state.clock = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  state.kind_on[kind] = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  if (cuptiActivityEnable(kind); kind == CUPTI_ACTIVITY_KIND_DEVICE) fake::report_device();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && getenv("DOUBLE_SAYS_WHEN_IT_STALLS")) {
    fputs("The real CUPTI would stall here for 2 s.\n", stderr);
  }
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && fake::cupti_version() < 130001 &&
      getenv("DOUBLE_SAYS_WHEN_IT_STALLS")) {
    fputs("The real CUPTI would wait for the GPU here, and could crash.\n", stderr);
  }
  state.kind_on[kind] = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  deliver(true, flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* const next =
      *record ? reinterpret_cast<uint8_t*>(*record) + record_size((*record)->kind) : buffer;
  if (next >= buffer + used || !__atomic_load_n(kind_of(next), __ATOMIC_ACQUIRE))
    return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  *dropped = state.dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  *id = reinterpret_cast<uintptr_t>(stream);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = reinterpret_cast<uintptr_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void*) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig*,
                                                       uint32_t) {
  if (getenv("DOUBLE_NO_UNIFIED_MEMORY")) return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
  return state.driver_ready ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_READY;
}

extern "C" CUptiResult cuptiOpenACCInitialize(void*, void*, void*) {
  return getenv("DOUBLE_NO_OPENACC") ? CUPTI_ERROR_NOT_SUPPORTED : CUPTI_SUCCESS;
}
