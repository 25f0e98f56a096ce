// Times CUDA calls through CUPTI's enter and exit callbacks.
#pragma once

#include <functional>
#include <vector>

#include "activity/cupti_library.hpp"
#include "host/api_functions.hpp"
#include "session/call_observer.hpp"
#include "session/recorder.hpp"
#include "stacks/python_stacks.hpp"

namespace gputime {

class CallTracer {
 public:
  CallTracer(const CuptiLibrary& cupti, Recorder& recorder) : cupti_(cupti), recorder_(recorder) {}

  // Subscribes even when no call is to be timed: that is what keeps a later tool from taking our
  // buffers. Returns false if another tool came first.
  bool start();
  bool stop();  // false if it had not started
  void set_tracing(bool on);
  void attach(CallObserver& observer);
  void when_driver_is_ready(std::function<void()> action);
  void before_readying_graphs(std::function<void()> action);  // also outside a window

 private:
  struct Traced {
    ApiFunction function;
    bool timed = false;
  };

  static void CUPTIAPI on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data);
  void on_resource(CUpti_CallbackId id, const void* data);
  void on_call(const Traced& traced, const CUpti_CallbackData& call);
  void on_profiler_call(Role role, const CUpti_CallbackData& call);
  void on_enter(ThreadState& thread, const Traced& traced, const CUpti_CallbackData& call);
  void on_exit(ThreadState& thread, const Traced& traced, const CUpti_CallbackData& call);
  uint64_t capture_stack(ThreadState& thread, const ApiFunction& function) const;
  uint32_t stream_id(const ApiFunction& function, const CUpti_CallbackData& call) const;

  template <class Visit>
  void for_each_function(Visit visit);

  const CuptiLibrary& cupti_;
  Recorder& recorder_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::function<void()> on_driver_ready_, on_readying_graph_;
  CallObserver* observer_ = nullptr;
  PythonStacks python_;
  std::vector<Traced> driver_, runtime_;  // by callback id
};

}  // namespace gputime
