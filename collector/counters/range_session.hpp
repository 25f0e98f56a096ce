// The range profiler on one context. It measures every kernel between `start` and `stop`.
#pragma once

#include "counters/profiler_api.hpp"

namespace gputime {

class RangeSession {
 public:
  // With several passes it replays each kernel, unless it is to measure one pass a run.
  RangeSession(const Api& cupti, CUcontext context, int device,
               const std::vector<std::string>& counters, bool one_pass_a_run);
  ~RangeSession();

  bool replays() const { return patches_code_ || (schedule_.passes > 1 && !one_pass_a_run_); }
  size_t passes() const { return schedule_.passes; }
  size_t capacity() const { return replays() ? 1 : kKernelsABatch; }

  // `earlier` is the data of the same kernels from the passes before.
  void start(size_t pass = 0, std::string_view earlier = {});
  size_t stop();  // waits for the kernels, and returns how many there were
  std::vector<double> values(size_t kernel) { return schedule_.evaluate(data_, kernel); }
  const Image& data() const { return data_; }

 private:
  static constexpr size_t kKernelsABatch = 128;

  const Api cupti_;
  const bool one_pass_a_run_;
  const bool patches_code_;  // such counters read 0 outside a kernel replay
  CounterSchedule schedule_;
  CUpti_RangeProfiler_Object* profiler_ = nullptr;
  Image data_;
};

}  // namespace gputime
