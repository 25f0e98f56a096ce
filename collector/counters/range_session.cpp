#include "counters/range_session.hpp"

#include <algorithm>

namespace gputime {
namespace {

Image available_counters(const Api& cupti, CUcontext context) {
  start_profiler(cupti);
  PARAMETERS(CUpti_Profiler_GetCounterAvailability_Params, available);
  available.ctx = context;
  CALL(cupti, cuptiProfilerGetCounterAvailability, &available);
  Image image(available.counterAvailabilityImageSize);
  available.pCounterAvailabilityImage = image.data();
  CALL(cupti, cuptiProfilerGetCounterAvailability, &available);
  return image;
}

}  // namespace

RangeSession::RangeSession(const Api& cupti, CUcontext context, int device,
                           const std::vector<std::string>& counters, bool one_pass_a_run)
    : cupti_(cupti),
      one_pass_a_run_(one_pass_a_run),
      patches_code_(
          std::any_of(counters.begin(), counters.end(),
                      [](const std::string& name) { return name.find("_sass_") != name.npos; })),
      schedule_(cupti, CUPTI_PROFILER_TYPE_RANGE_PROFILER, device,
                available_counters(cupti, context), counters) {
  PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context;
  CALL(cupti, cuptiRangeProfilerEnable, &enable);
  profiler_ = enable.pRangeProfilerObject;
  PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = profiler_;
  size.pMetricNames = schedule_.names.data();
  size.numMetrics = schedule_.names.size();
  // One to spare, so that a kernel which we did not see launched shows in the count.
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = capacity() + 1;
  CALL(cupti, cuptiRangeProfilerGetCounterDataSize, &size);
  data_.resize(size.counterDataSize);
}

RangeSession::~RangeSession() {
  PARAMETERS(CUpti_RangeProfiler_Disable_Params, disable);
  disable.pRangeProfilerObject = profiler_;
  try {
    CALL(cupti_, cuptiRangeProfilerDisable, &disable);
  } catch (const ApiFailure&) {  // its context has gone already
  }
}

void RangeSession::start(size_t pass, std::string_view earlier) {
  PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear);
  clear.pRangeProfilerObject = profiler_;
  clear.counterDataSize = data_.size();
  clear.pCounterData = data_.data();
  CALL(cupti_, cuptiRangeProfilerCounterDataImageInitialize, &clear);
  if (earlier.size() == data_.size()) std::copy(earlier.begin(), earlier.end(), data_.begin());

  PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, plan);
  plan.pRangeProfilerObject = profiler_;
  plan.configSize = schedule_.config.size();
  plan.pConfig = schedule_.config.data();
  plan.counterDataImageSize = data_.size();
  plan.pCounterDataImage = data_.data();
  plan.range = CUPTI_AutoRange;
  plan.replayMode = replays() ? CUPTI_KernelReplay : CUPTI_UserReplay;
  plan.maxRangesPerPass = capacity() + 1;
  plan.numNestingLevels = plan.minNestingLevel = plan.targetNestingLevel = 1;
  plan.passIndex = pass;
  CALL(cupti_, cuptiRangeProfilerSetConfig, &plan);

  PARAMETERS(CUpti_RangeProfiler_Start_Params, start);
  start.pRangeProfilerObject = profiler_;
  CALL(cupti_, cuptiRangeProfilerStart, &start);
}

size_t RangeSession::stop() {
  PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop);
  PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode);
  stop.pRangeProfilerObject = decode.pRangeProfilerObject = profiler_;
  CALL(cupti_, cuptiRangeProfilerStop, &stop);
  CALL(cupti_, cuptiRangeProfilerDecodeData, &decode);
  PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info);
  info.pCounterDataImage = data_.data();
  info.counterDataImageSize = data_.size();
  CALL(cupti_, cuptiRangeProfilerGetCounterDataInfo, &info);
  return info.numTotalRanges + decode.numOfRangeDropped;
}

}  // namespace gputime
