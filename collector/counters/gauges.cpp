// Samples the clocks, power and throttling of each GPU through NVML, from its first launch on.
// It only reads them, and never changes a setting.
#include <map>
#include <mutex>
#include <utility>

#include "counters/driver.hpp"
#include "counters/metrics.hpp"
#include "counters/sampling.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr int kSmClock = 1, kMemoryClock = 2, kGpuTemperature = 0;
constexpr std::pair<const char*, uint64_t> kThrottles[] = {
    {"throttled_by_power percent", 0x04 | 0x80}, {"throttled_by_heat percent", 0x20 | 0x40}};

const Api& nvml() {
  static const Api api = Api::open(os::kLibraries.nvml);
  return api;
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  nvml().call<int (*)(Arguments...)>(name, arguments...);
}

// A GPU that lacks one gauge still has the others.
template <class Value, class... Arguments>
bool read(Value& value, const char* name, Arguments... arguments) {
  try {
    return call(name, arguments..., &value), true;
  } catch (const ApiFailure&) {
    return false;
  }
}

void* find_gauges(int device) {
  char bus_id[32] = {};
  void* handle = nullptr;
  CALL(driver(), cuDeviceGetPCIBusId, +bus_id, int{sizeof bus_id}, device);
  call("nvmlInit_v2");
  call("nvmlDeviceGetHandleByPciBusId_v2", +bus_id, &handle);
  return handle;
}

void emit_gauges(const FeatureSink& sink, void* handle, Reading reading) {
  const auto emit = [&](const char* label, double value) {
    emit_reading(sink, reading, label, value);
  };
  unsigned value = 0;
  if (read(value, "nvmlDeviceGetClockInfo", handle, kSmClock)) emit("sm_clock MHz", value);
  if (read(value, "nvmlDeviceGetClockInfo", handle, kMemoryClock)) emit("memory_clock MHz", value);
  if (read(value, "nvmlDeviceGetPowerUsage", handle)) emit("power W", value / 1000.0);
  if (read(value, "nvmlDeviceGetTemperature", handle, kGpuTemperature))
    emit("temperature C", value);
  if (uint64_t reasons = 0; read(reasons, "nvmlDeviceGetCurrentClocksThrottleReasons", handle)) {
    for (const auto& [label, bits] : kThrottles) emit(label, reasons & bits ? 100 : 0);
  }
}

class Gauges final : public Feature {
 public:
  explicit Gauges(const FeatureSetup& setup) : sink_(setup.sink) {}

  bool wants_call(const ApiFunction& function) const override { return is_driver_launch(function); }
  bool wants_flushes() const override { return true; }
  bool calls_cuda() const override { return true; }

  void start() override { is_stopped_ = false; }

  void flush() override {
    const std::lock_guard lock(mutex_);
    for (auto& [device, gpu] : gpus_) {
      if (!gpu.handle || !gpu.read_ns) continue;
      const uint64_t start_ns = std::exchange(gpu.read_ns, os::now_ns());
      Reading reading{Time(start_ns), Time(gpu.read_ns)};
      reading.device = device;
      if (is_sample_wanted(sink_, start_ns)) emit_gauges(sink_, gpu.handle, reading);
    }
  }

  void stop() override {
    is_stopped_ = true;
    flush();
  }

  // Readings begin when the first launch returns. Before that, other features may be setting up
  // for a second, and the idle GPU would distort the averages.
  void on_call(const ApiFunction&, const CUpti_CallbackData& call) override {
    if (call.callbackSite == CUPTI_API_ENTER) {
      if (contexts_.is_change(call.context)) add_gpu(current_device());
    } else if (has_new_gpu_.load(std::memory_order_relaxed)) {
      begin_readings();
    }
  }

 private:
  struct Gpu {
    void* handle = nullptr;  // null if NVML failed
    uint64_t read_ns = 0;    // the end of its last reading; 0 until readings begin
  };

  void add_gpu(int device) {
    const std::lock_guard lock(mutex_);
    if (is_stopped_ || gpus_.count(device)) return;
    const uint64_t start_ns = os::now_ns();
    Gpu& gpu = gpus_[device];
    try {
      gpu.handle = find_gauges(device);
    } catch (const ApiFailure& failure) {
      sink_.note(Note::kGaugesError, failure.what());
    }
    has_new_gpu_ = true;
    sink_.stop_first_at_exit();
    sink_.emit(ProfilerWorked{start_ns, os::now_ns(), "counters"});
  }

  void begin_readings() {
    const std::lock_guard lock(mutex_);
    has_new_gpu_ = false;
    for (auto& [device, gpu] : gpus_) {
      if (!gpu.read_ns) gpu.read_ns = os::now_ns();
    }
  }

  const FeatureSink sink_;
  ContextChanges contexts_;
  std::atomic<bool> has_new_gpu_{false}, is_stopped_{false};

  std::mutex mutex_;
  std::map<int, Gpu> gpus_;
};

}  // namespace

std::unique_ptr<Feature> make_gauges(const FeatureSetup& setup) {
  return setup.settings.sample_gpu ? std::make_unique<Gauges>(setup) : nullptr;
}

}  // namespace gputime
