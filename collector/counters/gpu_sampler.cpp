// Samples hardware counters through CUPTI's PM sampling, on each GPU from its first launch on.
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "counters/driver.hpp"
#include "counters/metrics.hpp"
#include "counters/sampling.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr uint64_t kIntervalNs = 1'000'000;
constexpr uint32_t kSamplesARead = 512;
constexpr size_t kHardwareBufferBytes = 64 << 20;

// Returns what to add to a sample's times to get ours. CUPTI 13.0 uses our clock, but does not
// promise to.
int64_t offset_from_first(uint64_t first_end, uint64_t started_ns) {
  const int64_t offset_ns = started_ns + kIntervalNs - first_end;
  return std::abs(offset_ns) < 1'000'000'000 ? 0 : offset_ns;
}

class GpuSampler final : public Feature {
 public:
  explicit GpuSampler(const FeatureSetup& setup)
      : cupti_(open_counter_api(setup.cupti.path)),
        metrics_(setup.settings.sampled),
        sink_(setup.sink) {}

  bool wants_call(const ApiFunction& function) const override { return is_driver_launch(function); }
  bool wants_flushes() const override { return true; }
  bool calls_cuda() const override { return true; }

  void start() override { is_stopped_ = false; }
  void flush() override;
  void stop() override;

  void on_call(const ApiFunction&, const CUpti_CallbackData& call) override {
    if (contexts_.is_change(call.context)) add_gpu(current_device());
  }

 private:
  struct Gpu {
    int device;
    std::unique_ptr<CounterSchedule> schedule;
    CUpti_PmSampling_Object* sampler = nullptr;  // null after a failure, and once stopped
    Image data;
    uint64_t started_ns = 0;
    std::optional<int64_t> clock_offset_ns;
  };

  void add_gpu(int device);
  void start_counters(Gpu& gpu);
  void clear(Gpu& gpu);
  bool read_counters(Gpu& gpu);  // true if more samples are waiting

  template <class Body>
  void attempt(Gpu& gpu, Body body);

  const Api cupti_;
  const Metrics metrics_;
  const FeatureSink sink_;
  ContextChanges contexts_;
  std::atomic<bool> is_stopped_{false};

  std::mutex mutex_;
  std::map<int, Gpu> gpus_;
};

// After a failure this GPU is no longer sampled.
template <class Body>
void GpuSampler::attempt(Gpu& gpu, Body body) {
  try {
    body();
  } catch (const ApiFailure& failure) {
    sink_.note(Note::kCountersError, failure.what());
    gpu.sampler = nullptr;
  }
}

void GpuSampler::add_gpu(int device) {
  const std::lock_guard lock(mutex_);
  if (is_stopped_ || gpus_.count(device)) return;
  const uint64_t start_ns = os::now_ns();
  Gpu& gpu = gpus_[device];
  gpu.device = device;
  attempt(gpu, [&] { start_counters(gpu); });
  sink_.stop_first_at_exit();
  sink_.emit(ProfilerWorked{start_ns, os::now_ns(), "counters"});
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

void GpuSampler::flush() {
  const std::lock_guard lock(mutex_);
  for (auto& each : gpus_) {
    Gpu& gpu = each.second;
    attempt(gpu, [&] {
      while (gpu.sampler && read_counters(gpu)) {
      }
    });
  }
}

bool GpuSampler::read_counters(Gpu& gpu) {
  PARAMETERS(CUpti_PmSampling_DecodeData_Params, decode);
  PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, info);
  PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample);
  decode.pPmSamplingObject = sample.pPmSamplingObject = gpu.sampler;
  info.pCounterDataImage = sample.pCounterDataImage = decode.pCounterDataImage = gpu.data.data();
  info.counterDataImageSize = sample.counterDataImageSize = decode.counterDataImageSize =
      gpu.data.size();
  CALL(cupti_, cuptiPmSamplingDecodeData, &decode);
  if (decode.overflow) sink_.count(Count::kSampleOverflows);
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
    if (!is_sample_wanted(sink_, start_ns) || end_ns <= start_ns) continue;
    Reading reading{Time(start_ns), Time(end_ns)};
    reading.device = gpu.device;
    metrics_.emit(sink_, reading, gpu.schedule->evaluate(gpu.data, index).data());
  }
  clear(gpu);
  return decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
}

void GpuSampler::stop() {
  is_stopped_ = true;
  flush();
  const std::lock_guard lock(mutex_);
  for (auto& [device, gpu] : gpus_) {
    PARAMETERS(CUpti_PmSampling_Stop_Params, stop);
    PARAMETERS(CUpti_PmSampling_Disable_Params, disable);
    stop.pPmSamplingObject = disable.pPmSamplingObject = gpu.sampler;
    if (!gpu.sampler) continue;
    attempt(gpu, [&] {
      CALL(cupti_, cuptiPmSamplingStop, &stop);
      CALL(cupti_, cuptiPmSamplingDisable, &disable);
    });
    gpu.sampler = nullptr;
  }
}

}  // namespace

std::unique_ptr<Feature> make_gpu_sampler(const FeatureSetup& setup) {
  return setup.settings.sampled.empty() ? nullptr : std::make_unique<GpuSampler>(setup);
}

}  // namespace gputime
