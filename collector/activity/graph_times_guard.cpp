// Keeps the times of each graph's last launch in a recording window.
//
// CUPTI gives a graph a new place for its timestamps at every traced launch. An untraced launch
// writes its kernels' ends to the same place again, over those that CUPTI has not read yet. So each
// graph's first launch after a window is traced too, and its records are thrown away.
#include <mutex>
#include <unordered_set>

#include "session/feature.hpp"

namespace gputime {
namespace {

thread_local int holds = 0;  // a runtime call has a driver call inside it

class GraphTimesGuard final : public Feature {
 public:
  explicit GraphTimesGuard(const FeatureSetup& setup)
      : sink_(setup.sink), kinds_(setup.activity_kinds) {}

  bool wants_call(const ApiFunction& function) const override {
    return function.role == Role::kGraphLaunch ||
           function.graph_effect == GraphEffect::kDestroysInstance;
  }

  void start() override {  // CUPTI's ids begin again when it is attached again
    sink_.unwanted_launches().clear();
  }

  void on_call(const ApiFunction& function, const CUpti_CallbackData& call) override {
    if (call.callbackSite == CUPTI_API_EXIT) {
      if (function.role == Role::kGraphLaunch && holds > 0) --holds, kinds_.release_kernels();
    } else if (call.functionParams) {
      const uintptr_t instance = argument<uintptr_t>(call.functionParams, 0);
      if (function.role == Role::kGraphLaunch) return before_launch(instance, call.correlationId);
      set_recorded(instance, false);
    }
  }

 private:
  // The hold also keeps a window that closes during the call from leaving the launch untraced.
  void before_launch(uintptr_t instance, uint32_t cupti_id) {
    const bool is_recorded = sink_.is_recording();
    const bool was_recorded = set_recorded(instance, is_recorded);
    if (!kinds_.hold_kernels(is_recorded || was_recorded)) return;
    ++holds;
    if (is_recorded) return;
    if (sink_.is_recording()) {  // a window has opened while this waited for the hold
      set_recorded(instance, true);
    } else {
      sink_.unwanted_launches().add(sink_.correlation(cupti_id));
      sink_.excuse_current_call();  // one may still open before the call is timed
    }
  }

  // Returns what it was before.
  bool set_recorded(uintptr_t instance, bool is_recorded) {
    const std::lock_guard lock(mutex_);
    return is_recorded ? !recorded_.insert(instance).second : recorded_.erase(instance);
  }

  const FeatureSink sink_;
  ActivityKinds& kinds_;
  std::mutex mutex_;
  std::unordered_set<uintptr_t> recorded_;  // the graphs whose latest launch was in a window
};

}  // namespace

std::unique_ptr<Feature> make_graph_times_guard(const FeatureSetup& setup) {
  return std::make_unique<GraphTimesGuard>(setup);
}

}  // namespace gputime
