#include "counters/profiler_api.hpp"

#include "os/os.hpp"

namespace gputime {

Api Api::open(const std::string& path) {
  std::string error;
  if (void* const library = os::open_library(path, error)) return Api(library);
  throw ApiFailure(error, ApiFailure::kMissing);
}

void* Api::find(const char* name) const {
  if (void* const function = os::find_symbol(library_, name)) return function;
  throw ApiFailure(std::string(name) + " is missing", ApiFailure::kMissing);
}

void Api::check(const char* name, int result) const {
  if (result == 0) return;
  const char* words = nullptr;
  if (std::string_view(name).substr(0, 5) == "cupti") {
    reinterpret_cast<decltype(&cuptiGetResultString)>(find("cuptiGetResultString"))(
        CUptiResult(result), &words);
  }
  throw ApiFailure(name + (" gave " + (words ? words : "error " + std::to_string(result))), result);
}

Api open_counter_api(const std::string& cupti_path) {
  // CUPTI opens these by bare name, and could get those of another release.
  const std::string folder = cupti_path.substr(0, cupti_path.rfind(os::kFolderSeparator) + 1);
  std::string ignored;
  for (const char* name : os::kLibraries.beside_cupti) os::open_library(folder + name, ignored);
  return Api::open(cupti_path);
}

void start_profiler(const Api& cupti) {
  PARAMETERS(CUpti_Profiler_Initialize_Params, start);
  CALL(cupti, cuptiProfilerInitialize, &start);
}

CounterSchedule::CounterSchedule(const Api& cupti, CUpti_ProfilerType type, int device,
                                 const Image& available, const std::vector<std::string>& counters)
    : cupti_(cupti) {
  for (const std::string& counter : counters) names.push_back(counter.c_str());
  PARAMETERS(CUpti_Device_GetChipName_Params, chip);
  chip.deviceIndex = device;
  CALL(cupti, cuptiDeviceGetChipName, &chip);
  PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host);
  host.profilerType = type;
  host.pChipName = chip.pChipName;
  host.pCounterAvailabilityImage = available.data();
  CALL(cupti, cuptiProfilerHostInitialize, &host);
  host_ = host.pHostObject;

  // All in one call: added one by one, they take more passes.
  PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, metrics);
  metrics.pHostObject = host_;
  metrics.ppMetricNames = names.data();
  metrics.numMetrics = names.size();
  CALL(cupti, cuptiProfilerHostConfigAddMetrics, &metrics);
  PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
  size.pHostObject = host_;
  CALL(cupti, cuptiProfilerHostGetConfigImageSize, &size);
  config.resize(size.configImageSize);
  PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, image);
  PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, count);
  image.pHostObject = host_;
  image.configImageSize = count.configImageSize = config.size();
  image.pConfigImage = count.pConfigImage = config.data();
  CALL(cupti, cuptiProfilerHostGetConfigImage, &image);
  CALL(cupti, cuptiProfilerHostGetNumOfPasses, &count);
  passes = count.numOfPasses;
}

CounterSchedule::~CounterSchedule() {
  PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, end);
  end.pHostObject = host_;
  try {
    CALL(cupti_, cuptiProfilerHostDeinitialize, &end);
  } catch (const ApiFailure&) {  // it costs only its memory
  }
}

std::vector<double> CounterSchedule::evaluate(const Image& data, size_t index) {
  std::vector<double> values(names.size());
  PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate);
  evaluate.pHostObject = host_;
  evaluate.pCounterDataImage = data.data();
  evaluate.counterDataImageSize = data.size();
  evaluate.rangeIndex = index;
  evaluate.ppMetricNames = names.data();
  evaluate.numMetrics = names.size();
  evaluate.pMetricValues = values.data();
  CALL(cupti_, cuptiProfilerHostEvaluateToGpuValues, &evaluate);
  return values;
}

}  // namespace gputime
