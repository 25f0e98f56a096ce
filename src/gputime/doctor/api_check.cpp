// Asks a CUPTI which of its APIs work on the current GPU. It is C++ for the sake of the structs.
// Each function returns CUPTI's result, or kMissing if the library lacks a function that it needs.
#include "counters/pc_session.hpp"
#include "counters/range_session.hpp"
#include "os/os.hpp"

#define EXPORTED extern "C" __attribute__((visibility("default")))

using namespace gputime;

namespace {

template <class Body>
int result_of(Body body) {
  try {
    return body(), CUPTI_SUCCESS;
  } catch (const ApiFailure& failure) {
    return failure.result;
  }
}

int check_support(void* cupti, CUpti_Profiler_API api, const char* its_function) {
  if (!os::find_symbol(cupti, its_function)) return ApiFailure::kMissing;
  PARAMETERS(CUpti_Profiler_DeviceSupported_Params, support);
  support.api = api;
  const int result = result_of([&] {
    start_profiler(Api(cupti));
    CALL(Api(cupti), cuptiProfilerDeviceSupported, &support);
  });
  const bool is_supported = support.isSupported == CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  return result || is_supported ? result : CUPTI_ERROR_NOT_SUPPORTED;
}

// CUDA 13's headers no longer declare the legacy APIs.
int count_legacy(void* cupti, const char* name) {
  uint32_t count = 0;
  return result_of([&] { Api(cupti).call<CUptiResult (*)(CUdevice, uint32_t*)>(name, 0, &count); });
}

}  // namespace

EXPORTED int check_callbacks(void* cupti) {
  CUpti_SubscriberHandle subscriber;
  const CUpti_CallbackFunc ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {
  };
  return result_of([&] { CALL(Api(cupti), cuptiSubscribe, &subscriber, ignore, nullptr); });
}

EXPORTED int check_activity(void* cupti) {
  return result_of([&] {
    CALL(Api(cupti), cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    CALL(Api(cupti), cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  });
}

EXPORTED int check_unified_memory(void* cupti) {
  CUpti_ActivityUnifiedMemoryCounterConfig counter{};
  counter.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
  counter.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
  counter.enable = 1;
  return result_of(
      [&] { CALL(Api(cupti), cuptiActivityConfigureUnifiedMemoryCounter, &counter, 1); });
}

EXPORTED int check_legacy_events(void* cupti) {
  return count_legacy(cupti, "cuptiDeviceGetNumEventDomains");
}
EXPORTED int check_legacy_metrics(void* cupti) {
  return count_legacy(cupti, "cuptiDeviceGetNumMetrics");
}

EXPORTED int check_range_profiler(void* cupti) {
  return check_support(cupti, CUPTI_PROFILER_RANGE_PROFILING, "cuptiRangeProfilerEnable");
}

EXPORTED int check_pm_sampling(void* cupti) {
  return check_support(cupti, CUPTI_PROFILER_PM_SAMPLING, "cuptiPmSamplingEnable");
}

EXPORTED int check_pc_sampling(void* cupti) {
  return result_of([&] {
    const Api driver = Api::open(os::kLibraries.driver);
    int driver_cuda = 0;
    CUcontext context = nullptr;
    CALL(driver, cuDriverGetVersion, &driver_cuda);
    CALL(driver, cuCtxGetCurrent, &context);
    check_pc_sampling_releases(Api(cupti), driver_cuda);
    PcSession(Api(cupti), context).finish([](const PcSession::Stall&) {});
  });
}

// Measures `metric` over the one kernel that `launch` runs.
EXPORTED int read_counter(void* cupti, CUcontext context, const char* metric, void (*launch)(),
                          double* value) {
  return result_of([&] {
    const std::vector<std::string> counters{metric};
    RangeSession session(Api(cupti), context, 0, counters, false);
    session.start();
    launch();
    session.stop();
    *value = session.values(0).front();
  });
}
