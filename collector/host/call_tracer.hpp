// Times CUDA calls through CUPTI's enter and exit callbacks. CUPTI allows one subscriber, so the
// features get their callbacks through this one too.
#pragma once

#include <vector>

#include "activity/cupti_library.hpp"
#include "host/api_functions.hpp"
#include "session/feature_runner.hpp"
#include "session/recorder.hpp"
#include "stacks/origins.hpp"

namespace gputime {

class CallTracer {
 public:
  CallTracer(const CuptiLibrary& cupti, Recorder& recorder, Origins& origins)
      : cupti_(cupti), recorder_(recorder), origins_(origins) {}

  // Subscribes even when no call is to be timed: that is what keeps a later tool from taking our
  // buffers. Returns false if another tool came first.
  bool start();
  bool stop();  // false if it had not started

  // Enables the callbacks for timing, for good. If one were disabled during its call, CUPTI would
  // miss the exit, and give that call's correlation id to all the thread's later calls.
  void enable_timing();

  // Enables the callbacks that features want. They stay on outside recording windows.
  void attach(FeatureRunner& features);

 private:
  struct Traced {
    ApiFunction function;
    bool timed = false;
    bool involves_features = false;  // one may listen to this function, or call it
    FeatureRunner::Listeners listeners;
  };

  static void CUPTIAPI on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data);
  void on_call_with_features(const Traced& traced, const CUpti_CallbackData& call);
  void on_call(const Traced& traced, const CUpti_CallbackData& call);
  void on_profiler_call(Role role, const CUpti_CallbackData& call);
  void on_enter(ThreadState& thread, const Traced& traced, const CUpti_CallbackData& call);
  void on_exit(ThreadState& thread, const Traced& traced, const CUpti_CallbackData& call);
  void on_poll(ThreadState& thread, const ApiFunction& function, const CUpti_CallbackData& call);
  void on_shutdown(const CUpti_StateData& state);
  CallReturned describe_return(const ApiFunction& function, const CUpti_CallbackData& call) const;
  uint64_t capture_stack(ThreadState& thread, const ApiFunction& function) const;
  uint32_t stream_id(const ApiFunction& function, const CUpti_CallbackData& call) const;

  template <class Visit>
  void for_each_function(Visit visit);

  const CuptiLibrary& cupti_;
  Recorder& recorder_;
  Origins& origins_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  bool is_timing_ = false;
  FeatureRunner* features_ = nullptr;
  std::vector<Traced> driver_, runtime_;  // by callback id
};

}  // namespace gputime
