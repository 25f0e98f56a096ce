#include "counters/gpu_sampler.hpp"

#include <thread>

#include "counters/gauges.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr uint64_t kIntervalNs = 1'000'000;
constexpr uint32_t kSamplesARead = 512;
constexpr size_t kHardwareBufferBytes = 64 << 20;
constexpr std::chrono::milliseconds kReadPeriod{100};
// A window's kernels may run long after it has closed. Readers drop the samples that are too many.
constexpr uint64_t kAfterWindowNs = 2'000'000'000;

// CUPTI 13.0 gives samples our own clock, but does not promise to.
int64_t offset_from_first(uint64_t first_end, uint64_t started_ns) {
  const int64_t offset_ns = started_ns + kIntervalNs - first_end;
  return std::abs(offset_ns) < 1'000'000'000 ? 0 : offset_ns;
}

}  // namespace

template <class Body>
bool GpuSampler::attempt(const char* note, Body body) {
  try {
    return body(), true;
  } catch (const ApiFailure& failure) {
    return recorder_.health.note(note, failure.what()), false;
  }
}

void GpuSampler::on_call(ThreadState& thread, const ApiFunction& function,
                         const CUpti_CallbackData& call) {
  const bool launches = function.role == Role::kLaunch || function.role == Role::kGraphLaunch;
  if (!launches || !function.is_drivers || !call.context) return;
  if (latest_context_.load(std::memory_order_relaxed) == call.context) return;
  latest_context_ = call.context;
  add_gpu(thread, current_device());
}

void GpuSampler::add_gpu(ThreadState& thread, int device) {
  const std::lock_guard lock(mutex_);
  if (has_ended_ || gpus_.count(device)) return;
  const uint64_t start_ns = os::now_ns();
  Gpu& gpu = gpus_[device];
  gpu.device = device;
  attempt("gauges_error", [&] { gpu.nvml_handle = find_gauges(device); });
  if (!metrics_.counters.empty() && !attempt("counters_error", [&] { start_counters(gpu); })) {
    gpu.sampler = nullptr;
  }
  gpu.gauged_ns = os::now_ns();
  thread.emit(ProfilerWorked{start_ns, gpu.gauged_ns, "counters"});
  if (gpus_.size() > 1) return;
  end_at_exit();
  os::start_thread("gputime-sample", [this] {
    for (bool goes_on = true; goes_on;) {
      std::this_thread::sleep_for(kReadPeriod);
      const std::lock_guard lock(mutex_);
      goes_on = !has_ended_;
      if (goes_on) work([&](ThreadState& sampling) { read_all(sampling); });
    }
  });
}

void GpuSampler::start_counters(Gpu& gpu) {
  start_profiler(cupti_);
  PARAMETERS(CUpti_PmSampling_GetCounterAvailability_Params, available);
  available.deviceIndex = gpu.device;
  CALL(cupti_, cuptiPmSamplingGetCounterAvailability, &available);
  Image availability(available.counterAvailabilityImageSize);
  available.pCounterAvailabilityImage = availability.data();
  CALL(cupti_, cuptiPmSamplingGetCounterAvailability, &available);
  gpu.schedule = std::make_unique<CounterSchedule>(cupti_, CUPTI_PROFILER_TYPE_PM_SAMPLING,
                                                   gpu.device, availability, metrics_.counters);

  PARAMETERS(CUpti_PmSampling_Enable_Params, enable);
  enable.deviceIndex = gpu.device;
  CALL(cupti_, cuptiPmSamplingEnable, &enable);
  gpu.sampler = enable.pPmSamplingObject;
  PARAMETERS(CUpti_PmSampling_SetConfig_Params, plan);
  plan.pPmSamplingObject = gpu.sampler;
  plan.configSize = gpu.schedule->config.size();
  plan.pConfig = gpu.schedule->config.data();
  plan.hardwareBufferSize = kHardwareBufferBytes;
  plan.samplingInterval = kIntervalNs;
  try {
    plan.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    CALL(cupti_, cuptiPmSamplingSetConfig, &plan);
  } catch (const ApiFailure&) {  // Turing and GA100 count only cycles, of about a nanosecond
    plan.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL;
    CALL(cupti_, cuptiPmSamplingSetConfig, &plan);
  }

  PARAMETERS(CUpti_PmSampling_GetCounterDataSize_Params, size);
  size.pPmSamplingObject = gpu.sampler;
  size.pMetricNames = gpu.schedule->names.data();
  size.numMetrics = gpu.schedule->names.size();
  size.maxSamples = kSamplesARead;
  CALL(cupti_, cuptiPmSamplingGetCounterDataSize, &size);
  gpu.data.resize(size.counterDataSize);
  clear(gpu);
  PARAMETERS(CUpti_PmSampling_Start_Params, start);
  start.pPmSamplingObject = gpu.sampler;
  CALL(cupti_, cuptiPmSamplingStart, &start);
  gpu.started_ns = os::now_ns();
}

void GpuSampler::clear(Gpu& gpu) {
  PARAMETERS(CUpti_PmSampling_CounterDataImage_Initialize_Params, clear);
  clear.pPmSamplingObject = gpu.sampler;
  clear.counterDataSize = gpu.data.size();
  clear.pCounterData = gpu.data.data();
  CALL(cupti_, cuptiPmSamplingCounterDataImageInitialize, &clear);
}

bool GpuSampler::is_wanted(uint64_t start_ns) const {
  return recorder_.window.was_open_since(start_ns - std::min(start_ns, kAfterWindowNs));
}

void GpuSampler::read_all(ThreadState& thread) {
  for (auto& each : gpus_) {
    Gpu& gpu = each.second;
    const auto drain = [&] {
      while (read_counters(thread, gpu)) {
      }
    };
    if (gpu.sampler && !attempt("counters_error", drain)) gpu.sampler = nullptr;
    Reading reading{Time(gpu.gauged_ns), Time(os::now_ns())};
    reading.device = gpu.device;
    gpu.gauged_ns = uint64_t(reading.end_ns);
    if (gpu.nvml_handle && is_wanted(uint64_t(reading.start_ns))) {
      emit_gauges(thread, gpu.nvml_handle, reading);
    }
  }
}

bool GpuSampler::read_counters(ThreadState& thread, Gpu& gpu) {
  PARAMETERS(CUpti_PmSampling_DecodeData_Params, decode);
  PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, info);
  PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample);
  decode.pPmSamplingObject = sample.pPmSamplingObject = gpu.sampler;
  info.pCounterDataImage = sample.pCounterDataImage = decode.pCounterDataImage = gpu.data.data();
  info.counterDataImageSize = sample.counterDataImageSize = decode.counterDataImageSize =
      gpu.data.size();
  CALL(cupti_, cuptiPmSamplingDecodeData, &decode);
  if (decode.overflow) recorder_.health.count(Count::kSampleOverflows);
  CALL(cupti_, cuptiPmSamplingGetCounterDataInfo, &info);

  for (size_t index = 0; index < info.numCompletedSamples; ++index) {
    sample.sampleIndex = index;
    CALL(cupti_, cuptiPmSamplingCounterDataGetSampleInfo, &sample);
    if (!gpu.clock_offset_ns)
      gpu.clock_offset_ns = offset_from_first(sample.endTimestamp, gpu.started_ns);
    // The first sample has no true start.
    const uint64_t start_ns =
        std::max(sample.startTimestamp + *gpu.clock_offset_ns, gpu.started_ns);
    const uint64_t end_ns = sample.endTimestamp + *gpu.clock_offset_ns;
    if (!is_wanted(start_ns) || end_ns <= start_ns) continue;
    Reading reading{Time(start_ns), Time(end_ns)};
    reading.device = gpu.device;
    metrics_.emit(thread, reading, gpu.schedule->evaluate(gpu.data, index).data());
  }
  clear(gpu);
  return decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
}

void GpuSampler::on_exit(ThreadState& thread) {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  read_all(thread);
  for (auto& [device, gpu] : gpus_) {
    PARAMETERS(CUpti_PmSampling_Stop_Params, stop);
    PARAMETERS(CUpti_PmSampling_Disable_Params, disable);
    stop.pPmSamplingObject = disable.pPmSamplingObject = gpu.sampler;
    if (!gpu.sampler) continue;
    attempt("counters_error", [&] {
      CALL(cupti_, cuptiPmSamplingStop, &stop);
      CALL(cupti_, cuptiPmSamplingDisable, &disable);
    });
  }
}

}  // namespace gputime
