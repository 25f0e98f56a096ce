// The range profiler and PM sampling. Up to five counters fit one pass, and more take three.
// A `.sum` is the kernel's threads. Shares are 20%, but "stream" fills the DRAM and "math" the FMA
// pipe.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cmath>
#include <cstring>
#include <mutex>
#include <vector>

#include "cupti_state.hpp"

namespace {

struct Measured {
  uint64_t threads, ns, passes_done;
  bool streams, computes;
};

struct Data {
  uint64_t capacity, count, passes;
  Measured entries[1];
};

struct Host {
  uint8_t passes = 0;
};

std::mutex mutex;
CUpti_RangeProfiler_SetConfig_Params config;
bool is_started = false;
std::vector<Measured>& waiting = *new std::vector<Measured>;
uint64_t sampled_until_ns = 0, first_sample_ns = 0;

const char* kCounters[] = {"dram__bytes_read", "sm__ctas_launched"};
const char* kEndings[] = {".sum", ".sum.per_second"};
constexpr uint64_t kSampleNs = 1'000'000, kGpuClockAheadNs = 1'700'000'000'000'000'000;

Data& data_in(const uint8_t* image) {
  return *reinterpret_cast<Data*>(const_cast<uint8_t*>(image));
}
size_t size_for(size_t entries) { return sizeof(Data) + entries * sizeof(Measured); }
bool has(const char* text, const char* part) { return std::strstr(text, part); }

CUptiResult clear(uint8_t* image, size_t bytes) {
  std::memset(image, 0, bytes);
  data_in(image).capacity = (bytes - sizeof(Data)) / sizeof(Measured);
  return CUPTI_SUCCESS;
}

double value_of(const char* counter, const Measured& kernel) {
  if (has(counter, "time_duration")) return kernel.ns;
  if (has(counter, "dram__throughput")) return kernel.streams ? 90 : 10;
  if (has(counter, "pipe_fma") && kernel.computes) return 80;
  return has(counter, ".sum") ? kernel.threads : 20;
}

}  // namespace

fake::Measuring fake::measure_kernel(const char* symbol, uint64_t threads, uint64_t ns) {
  const std::lock_guard lock(mutex);
  if (!is_started) return Measuring::kNot;
  waiting.push_back({threads, ns, 0, has(symbol, "stream"), has(symbol, "math")});
  return config.replayMode == CUPTI_KernelReplay ? Measuring::kByReplay : Measuring::kInOnePass;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) {
  return getenv("DOUBLE_COUNTERS") ? CUPTI_SUCCESS : CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* with) {
  return with->pChipName = "DOUBLE", CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params*) {
  return getenv("DOUBLE_COUNTERS_BUSY") ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* with) {
  return with->pHostObject = reinterpret_cast<CUpti_Profiler_Host_Object*>(new Host), CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params* with) {
  with->ppMetricNames = kCounters;
  with->numMetrics = with->metricType == CUPTI_METRIC_TYPE_COUNTER ? std::size(kCounters) : 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params* with) {
  return with->ppSubMetrics = kEndings, with->numOfSubmetrics = std::size(kEndings), CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetMetricProperties(
    CUpti_Profiler_Host_GetMetricProperties_Params* with) {
  if (has(with->pMetricName, "tensor")) return CUPTI_ERROR_INVALID_METRIC_NAME;
  return with->pDimUnit = has(with->pMetricName, "bytes") ? "byte" : "", CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params* with) {
  return reinterpret_cast<Host*>(with->pHostObject)->passes = with->numMetrics > 5 ? 3 : 1,
         CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(
    CUpti_Profiler_Host_GetConfigImageSize_Params* with) {
  return with->configImageSize = 1, CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params* with) {
  return *with->pConfigImage = reinterpret_cast<Host*>(with->pHostObject)->passes, CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params* with) {
  return with->numOfPasses = *with->pConfigImage, CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params* with) {
  const Data& data = data_in(with->pCounterDataImage);
  const Measured& kernel = data.entries[with->rangeIndex];
  for (size_t place = 0; place < with->numMetrics; ++place) {
    const bool is_whole = kernel.passes_done == data.passes;
    const char* counter = with->ppMetricNames[place];
    const bool is_forgotten = has(counter, "_sass_") && config.passIndex > 0;
    with->pMetricValues[place] = is_whole ? value_of(counter, kernel) * !is_forgotten : NAN;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params*) { return CUPTI_SUCCESS; }

CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params* with) {
  return with->counterDataSize = size_for(with->maxNumOfRanges), CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* with) {
  return clear(with->pCounterData, with->counterDataSize);
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* with) {
  const std::lock_guard lock(mutex);
  return config = *with, CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params*) {
  const std::lock_guard lock(mutex);
  return is_started = true, CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params*) {
  const std::lock_guard lock(mutex);
  return is_started = false, CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* with) {
  const std::lock_guard lock(mutex);
  Data& data = data_in(config.pCounterDataImage);
  data.passes = *config.pConfig;
  data.count = std::min<uint64_t>(waiting.size(), data.capacity);
  with->numOfRangeDropped = waiting.size() - data.count;
  for (size_t place = 0; place < data.count; ++place) {
    const uint64_t before = data.entries[place].passes_done;
    data.entries[place] = waiting[place];
    data.entries[place].passes_done = config.replayMode == CUPTI_KernelReplay
                                          ? data.passes
                                          : before + (before == config.passIndex);
  }
  waiting.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(
    CUpti_RangeProfiler_GetCounterDataInfo_Params* with) {
  return with->numTotalRanges = data_in(with->pCounterDataImage).count, CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params*) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params* with) {
  return with->pPmSamplingObject = reinterpret_cast<CUpti_PmSampling_Object*>(&mutex),
         CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params*) { return CUPTI_SUCCESS; }

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params* with) {
  return with->counterDataSize = size_for(with->maxSamples), CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(
    CUpti_PmSampling_CounterDataImage_Initialize_Params* with) {
  return clear(with->pCounterData, with->counterDataSize);
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params*) {
  return sampled_until_ns = fake::now_ns(), CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params* with) {
  Data& data = data_in(with->pCounterDataImage);
  data.count = std::min((fake::now_ns() - sampled_until_ns) / kSampleNs, data.capacity);
  for (size_t place = 0; place < data.count; ++place) data.entries[place].threads = 1000;
  first_sample_ns = sampled_until_ns;
  sampled_until_ns += data.count * kSampleNs;
  with->decodeStopReason = data.count == data.capacity
                               ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                               : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params* with) {
  return with->numCompletedSamples = data_in(with->pCounterDataImage).count, CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(
    CUpti_PmSampling_CounterData_GetSampleInfo_Params* with) {
  const uint64_t ahead_ns = getenv("DOUBLE_GPU_CLOCK") ? kGpuClockAheadNs : 0;
  with->startTimestamp = ahead_ns + first_sample_ns + with->sampleIndex * kSampleNs;
  return with->endTimestamp = with->startTimestamp + kSampleNs, CUPTI_SUCCESS;
}
