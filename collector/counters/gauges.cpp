#include "counters/gauges.hpp"

#include "counters/metrics.hpp"
#include "os/os.hpp"
#include "session/call_observer.hpp"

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

}  // namespace

void* find_gauges(int device) {
  char bus_id[32] = {};
  void* handle = nullptr;
  CALL(driver(), cuDeviceGetPCIBusId, +bus_id, int{sizeof bus_id}, device);
  call("nvmlInit_v2");
  call("nvmlDeviceGetHandleByPciBusId_v2", +bus_id, &handle);
  return handle;
}

void emit_gauges(ThreadState& thread, void* handle, Reading reading) {
  const auto emit = [&](const char* label, double value) {
    emit_reading(thread, reading, label, value);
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

}  // namespace gputime
