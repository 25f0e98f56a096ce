// Asks a CUPTI which of its APIs work on the current GPU. It is C++ for the sake of the structs.
// Each function returns CUPTI's result, or kMissing if the library lacks a function that it needs.
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>

#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))
// Macros, because each needs a name both as a type and as text.
#define CALL(function, ...) call<decltype(&function)>(cupti, #function, __VA_ARGS__)
#define PARAMETERS(Type, name) \
  Type name{};                 \
  name.structSize = Type##_STRUCT_SIZE

namespace {

constexpr int kMissing = -1;

template <class Function, class... Arguments>
void call(void* cupti, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function>(dlsym(cupti, name));
  if (const int result = function ? function(arguments...) : kMissing) throw result;
}

template <class Body>
int result_of(Body body) {
  try {
    return body(), CUPTI_SUCCESS;
  } catch (int result) {
    return result;
  }
}

void start_profiler(void* cupti) {
  PARAMETERS(CUpti_Profiler_Initialize_Params, start);
  CALL(cuptiProfilerInitialize, &start);
}

int check_support(void* cupti, CUpti_Profiler_API api, const char* its_function) {
  if (!dlsym(cupti, its_function)) return kMissing;
  return result_of([&] {
    start_profiler(cupti);
    PARAMETERS(CUpti_Profiler_DeviceSupported_Params, support);
    support.api = api;
    CALL(cuptiProfilerDeviceSupported, &support);
    if (support.isSupported != CUPTI_PROFILER_CONFIGURATION_SUPPORTED)
      throw int{CUPTI_ERROR_NOT_SUPPORTED};
  });
}

// CUDA 13's headers no longer declare the legacy APIs.
int count_legacy(void* cupti, const char* name) {
  uint32_t count = 0;
  return result_of([&] { call<CUptiResult (*)(CUdevice, uint32_t*)>(cupti, name, 0, &count); });
}

}  // namespace

EXPORTED int check_callbacks(void* cupti) {
  CUpti_SubscriberHandle subscriber;
  const CUpti_CallbackFunc ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {
  };
  return result_of([&] { CALL(cuptiSubscribe, &subscriber, ignore, nullptr); });
}

EXPORTED int check_activity(void* cupti) {
  return result_of([&] {
    CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    CALL(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  });
}

EXPORTED int check_unified_memory(void* cupti) {
  CUpti_ActivityUnifiedMemoryCounterConfig counter{};
  counter.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
  counter.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
  counter.enable = 1;
  return result_of([&] { CALL(cuptiActivityConfigureUnifiedMemoryCounter, &counter, 1); });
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

// Measures `metric` over the one kernel that `launch` runs.
EXPORTED int read_counter(void* cupti, CUcontext context, const char* metric, void (*launch)(),
                          double* value) {
  return result_of([&] {
    start_profiler(cupti);
    PARAMETERS(CUpti_Device_GetChipName_Params, chip);
    CALL(cuptiDeviceGetChipName, &chip);
    PARAMETERS(CUpti_Profiler_GetCounterAvailability_Params, available);
    available.ctx = context;
    CALL(cuptiProfilerGetCounterAvailability, &available);
    std::vector<uint8_t> availability(available.counterAvailabilityImageSize);
    available.pCounterAvailabilityImage = availability.data();
    CALL(cuptiProfilerGetCounterAvailability, &available);

    PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host);
    host.profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER;
    host.pChipName = chip.pChipName;
    host.pCounterAvailabilityImage = availability.data();
    CALL(cuptiProfilerHostInitialize, &host);
    PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, metrics);
    metrics.pHostObject = host.pHostObject;
    metrics.ppMetricNames = &metric;
    metrics.numMetrics = 1;
    CALL(cuptiProfilerHostConfigAddMetrics, &metrics);
    PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, config_size);
    config_size.pHostObject = host.pHostObject;
    CALL(cuptiProfilerHostGetConfigImageSize, &config_size);
    std::vector<uint8_t> config(config_size.configImageSize);
    PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, image);
    image.pHostObject = host.pHostObject;
    image.configImageSize = config.size();
    image.pConfigImage = config.data();
    CALL(cuptiProfilerHostGetConfigImage, &image);

    PARAMETERS(CUpti_RangeProfiler_Enable_Params, profiler);
    profiler.ctx = context;
    CALL(cuptiRangeProfilerEnable, &profiler);
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, data_size);
    data_size.pRangeProfilerObject = profiler.pRangeProfilerObject;
    data_size.pMetricNames = &metric;
    data_size.numMetrics = data_size.maxNumOfRanges = data_size.maxNumRangeTreeNodes = 1;
    CALL(cuptiRangeProfilerGetCounterDataSize, &data_size);
    std::vector<uint8_t> data(data_size.counterDataSize);
    PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, empty);
    empty.pRangeProfilerObject = profiler.pRangeProfilerObject;
    empty.counterDataSize = data.size();
    empty.pCounterData = data.data();
    CALL(cuptiRangeProfilerCounterDataImageInitialize, &empty);
    PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, plan);
    plan.pRangeProfilerObject = profiler.pRangeProfilerObject;
    plan.configSize = config.size();
    plan.pConfig = config.data();
    plan.counterDataImageSize = data.size();
    plan.pCounterDataImage = data.data();
    plan.range = CUPTI_AutoRange;
    plan.replayMode = CUPTI_KernelReplay;
    plan.maxRangesPerPass = plan.numNestingLevels = plan.minNestingLevel = plan.targetNestingLevel =
        1;
    CALL(cuptiRangeProfilerSetConfig, &plan);

    PARAMETERS(CUpti_RangeProfiler_Start_Params, start);
    PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop);
    PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode);
    start.pRangeProfilerObject = stop.pRangeProfilerObject = decode.pRangeProfilerObject =
        profiler.pRangeProfilerObject;
    CALL(cuptiRangeProfilerStart, &start);
    launch();
    CALL(cuptiRangeProfilerStop, &stop);
    CALL(cuptiRangeProfilerDecodeData, &decode);

    PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate);
    evaluate.pHostObject = host.pHostObject;
    evaluate.pCounterDataImage = data.data();
    evaluate.counterDataImageSize = data.size();
    evaluate.ppMetricNames = &metric;
    evaluate.numMetrics = 1;
    evaluate.pMetricValues = value;
    CALL(cuptiProfilerHostEvaluateToGpuValues, &evaluate);
  });
}
