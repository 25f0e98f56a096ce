#include "driver.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "cupti_state.hpp"
#include "loading.hpp"

namespace {

constexpr uint32_t kDefaultStream = 7;

struct Gpu {
  std::mutex mutex;
  std::map<uint32_t, uint64_t> busy_until;
  std::map<uint64_t, uint64_t> events;
  std::set<std::string> symbols;
  std::atomic<int64_t> kernels_to_lose{0}, kernels_to_leave_untimed{0};
  std::atomic<int64_t> copies_to_lose{0}, early_start_ns{0}, context{1};
  std::atomic<bool> holds_call{false};
};

Gpu& gpu = *new Gpu;

const int fork_handlers = pthread_atfork([] { gpu.mutex.lock(); }, [] { gpu.mutex.unlock(); },
                                         [] { gpu.mutex.unlock(); });

void* handle(uint64_t number) { return reinterpret_cast<void*>(number); }

void wait_until(uint64_t time_ns) {
  for (uint64_t now; (now = fake::now_ns()) < time_ns;) {
    if (time_ns - now > 300'000) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

uint64_t busy_until(uint32_t stream) {
  const std::lock_guard lock(gpu.mutex);
  return gpu.busy_until[stream];
}

template <class Record>
Record queued(CUpti_ActivityKind kind, uint32_t correlation, uint32_t stream, uint64_t ns) {
  Record record{};
  record.kind = kind;
  record.correlationId = correlation;
  record.contextId = gpu.context;
  record.streamId = stream;
  const std::lock_guard lock(gpu.mutex);
  record.start = std::max(gpu.busy_until[stream], fake::now_ns());
  record.end = gpu.busy_until[stream] = record.start + ns;
  return record;
}

}  // namespace

void fake::report_device() {
  CUpti_ActivityDevice5 device{};
  device.kind = CUPTI_ACTIVITY_KIND_DEVICE;
  device.name = "Double GPU";
  device.isCudaVisible = 1;
  device.computeCapabilityMajor = 9;
  device.numMultiprocessors = 100;
  device.maxWarpsPerMultiprocessor = 64;
  device.maxBlocksPerMultiprocessor = 32;
  device.maxRegistersPerMultiprocessor = 65536;
  device.maxSharedMemoryPerMultiprocessor = 233472;
  device.numMemcpyEngines = 3;
  for (char index = 0; index < 16; ++index) device.uuid.bytes[int{index}] = index;
  fake::add_record(&device, 0);
}

void fake::run_kernel(uint32_t correlation, const char* symbol, uint64_t ns, uint32_t stream,
                      uint32_t blocks, uint32_t threads, uint64_t graph_node) {
  auto kernel = queued<CUpti_ActivityKernel10>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation,
                                               stream, ns);
  {
    const std::lock_guard lock(gpu.mutex);
    kernel.name = gpu.symbols.emplace(symbol).first->c_str();
  }
  kernel.gridX = blocks;
  kernel.blockX = threads;
  kernel.gridY = kernel.gridZ = kernel.blockY = kernel.blockZ = 1;
  kernel.registersPerThread = 32;
  kernel.staticSharedMemory = 128;
  kernel.graphNodeId = graph_node;
  kernel.graphId = graph_node >> 32;
  kernel.start -= gpu.early_start_ns;
  const fake::Measuring measuring = fake::measure_kernel(symbol, uint64_t{blocks} * threads, ns);
  if (measuring == fake::Measuring::kByReplay) kernel.start = kernel.end = 0;
  if (measuring == fake::Measuring::kInOnePass) {
    auto profilers_own = kernel;
    profilers_own.name = "WaitNs";
    fake::add_record(&profilers_own, kernel.end);
  }
  if (gpu.kernels_to_lose-- > 0) return;
  if (gpu.kernels_to_leave_untimed-- > 0) kernel.start = kernel.end = 0;
  fake::add_record(&kernel, kernel.end);
}

namespace {

int number_from(const char* variable, int otherwise) {
  return getenv(variable) ? atoi(getenv(variable)) : otherwise;
}

}  // namespace

CUresult cuDriverGetVersion(int* version) {
  *version = number_from("DOUBLE_DRIVER_CUDA", 13000);
  return CUresult(number_from("DOUBLE_DRIVER_RESULT", 0));
}

void double_init() {
  static std::once_flag once;
  std::call_once(once, [] {
    void* const inject = fake::find_injection();
    if (inject) reinterpret_cast<int (*)()>(inject)();
    fake::finish_init();
    fake::map_device();
    if (!inject) return;
    fake::report_device();
    fake::announce(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, nullptr);
    for (int query = 0; query < 100; ++query) {
      double_call("cuGetProcAddress", nullptr, query % 10 ? 0 : CUDA_ERROR_NOT_FOUND, 0);
      double_call("cuDeviceGetAttribute", nullptr, 0, 0);
    }
  });
}

int double_launch(const char* call, const char* symbol, uint64_t ns, uint32_t stream,
                  uint32_t blocks, uint32_t threads) {
  const auto in_driver = [&](uint32_t) {
    const cuLaunchKernel_params launch{nullptr, blocks, 1, 1, threads, 1, 1, 0, {}, {}, {}};
    return fake::api_call("cuLaunchKernel", &launch, symbol, [&](uint32_t correlation) -> int {
      if (threads > 1024) return CUDA_ERROR_INVALID_VALUE;
      if (ns && !fake::capture_kernel(symbol, ns))
        fake::run_kernel(correlation, symbol, ns, stream, blocks, threads);
      return CUDA_SUCCESS;
    });
  };
  if (std::strcmp(call, "cuLaunchKernel") == 0) return in_driver(0);
  const cudaLaunchKernel_v7000_params launch{nullptr, {blocks}, {threads}, nullptr, 0, nullptr};
  return fake::api_call(call, &launch, symbol, [&](uint32_t correlation) {
    return in_driver(correlation) ? cudaErrorInvalidConfiguration : cudaSuccess;
  });
}

void double_launch_many(const char* symbol, uint64_t ns, uint64_t count) {
  while (count--) double_launch("cudaLaunchKernel", symbol, ns, kDefaultStream, 1000, 256);
}

void double_copy(const char* call, uint32_t kind, uint32_t from, uint32_t to, uint64_t bytes,
                 uint64_t ns, uint32_t stream) {
  fake::api_call(call, nullptr, nullptr, [&](uint32_t correlation) {
    const auto add = [&](auto copy) {
      copy.copyKind = kind;
      copy.srcKind = from;
      copy.dstKind = to;
      copy.bytes = bytes;
      if (gpu.copies_to_lose-- <= 0) fake::add_record(&copy, copy.end);
      if (std::strcmp(call, "cudaMemcpy") == 0) wait_until(copy.end);
    };
    if (kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP) {
      auto copy =
          queued<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2, correlation, stream, ns);
      copy.dstDeviceId = 1;
      add(copy);
    } else {
      add(queued<CUpti_ActivityMemcpy6>(CUPTI_ACTIVITY_KIND_MEMCPY, correlation, stream, ns));
    }
    return 0;
  });
}

void double_memset(uint64_t bytes, uint32_t value, uint64_t ns) {
  fake::api_call("cudaMemset", nullptr, nullptr, [&](uint32_t correlation) {
    auto memset =
        queued<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, correlation, kDefaultStream, ns);
    memset.bytes = bytes;
    memset.value = value;
    memset.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    fake::add_record(&memset, memset.end);
    return 0;
  });
}

void double_memory(uint32_t operation, uint64_t address, uint64_t bytes, uint32_t kind,
                   uint64_t pool_bytes) {
  const bool allocates = operation == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  fake::api_call(allocates ? "cudaMalloc" : "cudaFree", nullptr, nullptr,
                 [&](uint32_t correlation) {
                   CUpti_ActivityMemory4 memory{CUPTI_ACTIVITY_KIND_MEMORY2,
                                                CUpti_ActivityMemoryOperationType(operation),
                                                CUpti_ActivityMemoryKind(kind),
                                                correlation,
                                                address,
                                                bytes,
                                                fake::now_ns()};
                   if (pool_bytes)
                     memory.memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
                   memory.memoryPoolConfig.pool.size = pool_bytes;
                   fake::add_record(&memory, 0);
                   return 0;
                 });
}

void double_managed(uint32_t counter, uint64_t address, uint64_t value, uint64_t ns,
                    uint32_t flags) {
  CUpti_ActivityUnifiedMemoryCounter3 event{CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
                                            CUpti_ActivityUnifiedMemoryCounterKind(counter),
                                            value,
                                            fake::now_ns(),
                                            0,
                                            address};
  if (ns) event.end = event.start + ns;
  event.flags = flags;
  wait_until(event.end);
  fake::add_record(&event, 0);
}

void double_synchronize() {
  fake::api_call("cudaDeviceSynchronize", nullptr, nullptr, [](uint32_t) {
    return fake::api_call("cuCtxSynchronize", nullptr, nullptr, [](uint32_t) {
      uint64_t idle_ns = 0;
      {
        const std::lock_guard lock(gpu.mutex);
        for (const auto& [stream, until] : gpu.busy_until) idle_ns = std::max(idle_ns, until);
      }
      wait_until(idle_ns);
      return 0;
    });
  });
}

void double_synchronize_stream(uint32_t stream) {
  const void* const parameters[] = {handle(stream)};
  fake::api_call("cudaStreamSynchronize", parameters, nullptr, [&](uint32_t) {
    wait_until(busy_until(stream));
    return 0;
  });
}

void double_record_event(uint64_t event, uint32_t stream) {
  const void* const parameters[] = {handle(event), handle(stream)};
  fake::api_call("cudaEventRecord", parameters, nullptr, [&](uint32_t) {
    const std::lock_guard lock(gpu.mutex);
    gpu.events[event] = gpu.busy_until[stream];
    return 0;
  });
}

void double_wait_for_event(uint32_t stream, uint64_t event) {
  const void* const parameters[] = {handle(stream), handle(event)};
  fake::api_call("cudaStreamWaitEvent", parameters, nullptr, [&](uint32_t) {
    const std::lock_guard lock(gpu.mutex);
    gpu.busy_until[stream] = std::max(gpu.busy_until[stream], gpu.events[event]);
    return 0;
  });
}

int double_call(const char* call, const char* nested, int result, uint64_t ns) {
  return fake::api_call(call, nullptr, nullptr, [&](uint32_t) {
    if (nested) return double_call(nested, nullptr, result, ns);
    wait_until(fake::now_ns() + ns);
    return result;
  });
}

int double_refuse_memory(uint64_t bytes) {
  const cudaMalloc_v3020_params parameters{nullptr, bytes};
  return fake::api_call("cudaMalloc", &parameters, nullptr,
                        [](uint32_t) -> int { return cudaErrorMemoryAllocation; });
}

void double_poll(const char* call, uint32_t stream) {
  const void* const parameters[] = {handle(stream)};
  while (fake::api_call(call, parameters, nullptr, [&](uint32_t) {
    return fake::now_ns() < busy_until(stream) ? cudaErrorNotReady : cudaSuccess;
  })) {
  }
}

void double_start_kernels_early(uint64_t ns) { gpu.early_start_ns = ns; }

void double_enter_green_context(uint32_t multiprocessors) {
  CUpti_ActivityContext3 context{CUPTI_ACTIVITY_KIND_CONTEXT, uint32_t(++gpu.context)};
  context.isGreenContext = 1;
  context.numMultiprocessors = multiprocessors;
  fake::add_record(&context, 0);
}

void double_load_module(const char* bytes, uint64_t size) {
  CUpti_ModuleResourceData module{1, size, bytes};
  fake::announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

int double_traces_peer_copies() { return fake::is_enabled(CUPTI_ACTIVITY_KIND_MEMCPY2); }

void double_hold_call(const char* call) {
  fake::api_call(call, nullptr, nullptr, [](uint32_t) {
    gpu.holds_call = true;
    while (gpu.holds_call) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return CUDA_ERROR_INVALID_VALUE;
  });
}

void double_wait_for_held_call() {
  while (!gpu.holds_call) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void double_release_held_call() { gpu.holds_call = false; }

void double_misbehave(const char* how, uint64_t amount) {
  const std::string what = how;
  if (what == "lose kernels") gpu.kernels_to_lose = amount;
  if (what == "lose copies") gpu.copies_to_lose = amount;
  if (what == "shut down") fake::shut_down("Its buffer is corrupt");
  if (what == "leave untimed") gpu.kernels_to_leave_untimed = amount;
  if (what == "drop") fake::drop_records(amount);
  if (what == "next correlation") fake::set_next_correlation(amount);
  if (what == "cut off a memset") {  // as when tracing is switched off during the call
    fake::api_call("cudaMemset", nullptr, nullptr, [](uint32_t correlation) {
      CUpti_ActivityMemset4 memset{};
      memset.kind = CUPTI_ACTIVITY_KIND_MEMSET;
      memset.correlationId = correlation;
      fake::force_enable(memset.kind);
      return fake::add_record(&memset, 0), 0;
    });
  }
  if (what == "unknown kind") {
    const uint64_t record[2] = {CUPTI_ACTIVITY_KIND_ENVIRONMENT, 0};
    fake::force_enable(CUPTI_ACTIVITY_KIND_ENVIRONMENT);
    while (amount--) fake::add_record(record, 0);
  }
}

// As much of the driver's own API as the doctor's self-test uses.
CUresult cuInit(unsigned) { return double_init(), CUresult(number_from("DOUBLE_INIT_RESULT", 0)); }
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = CUcontext(&gpu), CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute, CUdevice) {
  return *value = 1 << 20, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return *active = 1, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuMemFree(CUdeviceptr) { return CUDA_SUCCESS; }
CUresult cuMemsetD8(CUdeviceptr, unsigned char value, size_t bytes) {
  return double_memset(bytes, value, 50'000), CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice*) { return CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char*, int, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return CUDA_SUCCESS; }
CUresult cuMemAlloc(CUdeviceptr*, size_t) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return double_synchronize(), CUDA_SUCCESS; }

CUresult cuMemcpyHtoD(CUdeviceptr, const void*, size_t bytes) {
  double_copy("cudaMemcpy", CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1, 3, bytes, 1000, kDefaultStream);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream, void**, void**) {
  return CUresult(double_launch("cuLaunchKernel", "clamp", 1000, kDefaultStream, blocks, threads));
}
