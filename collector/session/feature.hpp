// A feature is an optional job that runs beside the trace, such as reading hardware counters.
// feature_list.cpp lists them all.
#pragma once

#include <cupti.h>

#include <memory>
#include <string>

#include "activity/activity_kinds.hpp"
#include "host/api_functions.hpp"
#include "session/feature_sink.hpp"
#include "session/settings.hpp"

namespace gputime {

class Origins;

// What a feature's `make_` function may use. All of it lives as long as the process.
struct FeatureSetup {
  const Settings& settings;
  const CuptiLibrary& cupti;
  ActivityKinds& activity_kinds;
  Origins& origins;
  FeatureSink sink;
};

// Any method may throw: that counts as an internal error, and never reaches the program.
class Feature {
 public:
  virtual ~Feature() = default;

  // These say what the feature needs. Their answers must never change.
  virtual bool wants_call(const ApiFunction&) const { return false; }
  virtual bool wants_resource_event(CUpti_CallbackIdResource) const { return false; }
  virtual bool wants_flushes() const { return false; }
  virtual bool calls_cuda() const { return false; }  // if so, its calls are kept out of the trace

  // These three never run at the same time. `gputime.record()` starts and stops a feature once for
  // each recording.
  virtual void start() {}  // usually inside cuInit, so it must not call CUDA
  virtual void flush() {}  // every 100 ms, on a background thread
  virtual void stop() {}   // before the last flush of the log, while CUDA still works

  // These run on the program's threads, also outside recording windows and during or after `stop`.
  // `on_call` runs twice for each call: at its entry and at its exit.
  virtual void on_call(const ApiFunction&, const CUpti_CallbackData&) {}
  virtual void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData*) {}
};

// Whether the call has returned, and with success, which is 0 in both of CUDA's APIs.
inline bool succeeded(const CUpti_CallbackData& call) {
  return call.callbackSite == CUPTI_API_EXIT && call.functionReturnValue &&
         *static_cast<const int*>(call.functionReturnValue) == 0;
}

}  // namespace gputime
