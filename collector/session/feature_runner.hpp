// Starts, flushes and stops the features, and passes each the callbacks that it wants.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "session/feature.hpp"

namespace gputime {

// Never destroyed, because its thread and CUPTI's callbacks may outlive `stop`.
class FeatureRunner {
 public:
  using Listeners = std::vector<Feature*>;

  FeatureRunner(Recorder& recorder, const CuptiLibrary& cupti, ActivityKinds& activity_kinds,
                Origins& origins);

  void start();
  void stop();
  static void stop_at_exit();  // an exit handler

  Listeners listeners_of(const ApiFunction& function) const;
  bool wants_resource_event(CUpti_CallbackIdResource id) const;
  bool calls_cuda() const;

  static void on_call(const Listeners& listeners, const ApiFunction& function,
                      const CUpti_CallbackData& call);
  void on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource);

  // While this is true, the CUDA calls of this thread are a feature's and not the program's.
  static bool is_inside_feature() { return is_inside_feature_; }

 private:
  template <class Body>
  static void inside_feature(Body body);

  void flush_until_stopped(uint64_t earlier_stops);

  static inline thread_local bool is_inside_feature_ = false;
  static inline std::atomic<FeatureRunner*> started_{nullptr};  // exit handlers take no arguments

  Recorder& recorder_;
  const std::vector<std::unique_ptr<Feature>> features_;

  std::mutex mutex_;
  bool is_running_ = false;
  uint64_t stops_ = 0;
};

}  // namespace gputime
