// Watches what the driver's own records of memory lack: the size of a request that was refused, a
// framework's out-of-memory error, and with `--memory` each tensor inside a framework's cache.
//
// It also does so between recording windows, because a tensor that was made there may be live at
// the peak.
#include "stacks/memory_watch.hpp"

#include "session/feature.hpp"
#include "stacks/origins.hpp"

namespace gputime {
namespace {

// The second argument of each is the size.
constexpr std::string_view kAllocators[] = {
    "cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync",
    "cuMemAlloc", "cuMemAllocAsync", "cuMemAllocFromPoolAsync",
    "cuMemCreate"};

struct AllocatorArguments {
  void* result;
  size_t bytes;
};

// PyTorch's allocator tells its profiler about every block, whether or not that is running. The
// mangled name holds the signature, so a release that changes the signature is left alone.
constexpr const char* kPytorchReport = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
struct PytorchDevice {
  int8_t type, index;
};
using PytorchReport = void (*)(void*, int64_t, size_t, size_t, PytorchDevice);

std::atomic<PytorchReport> pytorch_report{nullptr};
std::atomic<Origins*> tensor_origins{nullptr};

void report_pytorch_block(void* address, int64_t bytes, size_t allocated_bytes,
                          size_t reserved_bytes, PytorchDevice device) {
  record_tensor(device.index, reinterpret_cast<uintptr_t>(address), bytes, allocated_bytes);
  pytorch_report.load()(address, bytes, allocated_bytes, reserved_bytes, device);
}

class MemoryWatch final : public Feature {
 public:
  explicit MemoryWatch(const FeatureSetup& setup)
      : sink_(setup.sink), origins_(setup.origins), seeks_pytorch_(setup.settings.tensors) {
    if (setup.settings.tensors) tensor_origins = &origins_;
  }

  bool wants_call(const ApiFunction& function) const override {
    return std::count(std::begin(kAllocators), std::end(kAllocators), function.name);
  }

  void start() override { find_frameworks(); }

  // A framework that is imported later asks the driver for memory before it hands any out.
  void on_call(const ApiFunction&, const CUpti_CallbackData& call) override {
    if (call.callbackSite == CUPTI_API_ENTER) return find_frameworks();
    const auto* const result = static_cast<const int*>(call.functionReturnValue);
    const auto* const arguments = static_cast<const AllocatorArguments*>(call.functionParams);
    if (result && *result == CUDA_ERROR_OUT_OF_MEMORY && arguments) {
      sink_.note(Note::kRefusedBytes, std::to_string(arguments->bytes));
    }
  }

 private:
  void find_frameworks() {
    origins_.request_memory_hook();
    if (!seeks_pytorch_) return;
    const std::string path = os::find_loaded_library("libc10_cuda.");
    if (path.empty() || !seeks_pytorch_.exchange(false)) return;
    std::string error;
    void* const library = os::open_library(path, error);
    void* const original = library ? os::find_symbol(library, kPytorchReport) : nullptr;
    pytorch_report = reinterpret_cast<PytorchReport>(original);
    if (original) {
      os::redirect_import(path, kPytorchReport, reinterpret_cast<void*>(report_pytorch_block));
    }
  }

  const FeatureSink sink_;
  Origins& origins_;
  std::atomic<bool> seeks_pytorch_;
};

}  // namespace

void record_tensor(uint32_t device, uint64_t address, int64_t bytes,
                   uint64_t allocated_bytes) noexcept {
  Origins* const origins = tensor_origins;
  // A forked child may free what it inherited, but has no GPU of its own.
  ThreadState* const thread = origins && Recorder::existing() ? Recorder::this_thread() : nullptr;
  if (!thread || !origins->belong_to(thread->recorder)) return;
  guarded([&] {
    const bool is_free = bytes < 0;
    const uint64_t stack = is_free ? kNoStack : origins->of_call(*thread, false);
    thread->emit(
        TensorSeen{{Time(os::now_ns()), address, uint64_t(is_free ? -bytes : bytes),
                    allocated_bytes, stack == kNoStack ? kNull64 : stack, device, is_free}});
  });
}

std::unique_ptr<Feature> make_memory_watch(const FeatureSetup& setup) {
  return std::make_unique<MemoryWatch>(setup);
}

}  // namespace gputime
