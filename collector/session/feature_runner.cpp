#include "session/feature_runner.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "os/os.hpp"
#include "session/feature_list.hpp"

namespace gputime {
namespace {

constexpr std::chrono::milliseconds kFlushPeriod{100};

}  // namespace

template <class Body>
void FeatureRunner::inside_feature(Body body) {
  const bool was_inside = std::exchange(is_inside_feature_, true);
  guarded(body);
  is_inside_feature_ = was_inside;
}

FeatureRunner::FeatureRunner(Recorder& recorder, const CuptiLibrary& cupti,
                             ActivityKinds& activity_kinds, Origins& origins)
    : recorder_(recorder),
      features_(make_features({recorder.settings, cupti, activity_kinds, origins,
                               FeatureSink(recorder, stop_at_exit)})) {}

void FeatureRunner::start() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_running_, true)) return;
  started_ = this;
  bool wants_flushes = false;
  for (const auto& feature : features_) {
    inside_feature([&] { feature->start(); });
    wants_flushes |= feature->wants_flushes();
  }
  if (!wants_flushes) return;
  // Features have their own thread, so that a slow one cannot delay the trace.
  guarded([&] {
    os::start_thread("gputime-feature", [this, stops = stops_] { flush_until_stopped(stops); });
  });
}

void FeatureRunner::flush_until_stopped(uint64_t earlier_stops) {
  for (;;) {
    std::this_thread::sleep_for(kFlushPeriod);
    const std::lock_guard lock(mutex_);
    if (stops_ != earlier_stops) return;
    for (const auto& feature : features_) {
      if (feature->wants_flushes()) inside_feature([&] { feature->flush(); });
    }
  }
}

void FeatureRunner::stop() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_running_, false)) return;
  ++stops_;
  for (const auto& feature : features_) inside_feature([&] { feature->stop(); });
}

void FeatureRunner::stop_at_exit() {
  // A forked child inherits this handler, and a signal handler may call exit() inside a feature.
  // In both cases the locks that `stop` needs may never be released.
  FeatureRunner* const runner = started_;
  if (runner && runner->recorder_.is_in_its_process() && !is_inside_feature_) runner->stop();
}

FeatureRunner::Listeners FeatureRunner::listeners_of(const ApiFunction& function) const {
  Listeners listeners;
  for (const auto& feature : features_) {
    if (feature->wants_call(function)) listeners.push_back(feature.get());
  }
  return listeners;
}

bool FeatureRunner::wants_resource_event(CUpti_CallbackIdResource id) const {
  return std::any_of(features_.begin(), features_.end(),
                     [&](const auto& feature) { return feature->wants_resource_event(id); });
}

bool FeatureRunner::calls_cuda() const {
  return std::any_of(features_.begin(), features_.end(),
                     [](const auto& feature) { return feature->calls_cuda(); });
}

void FeatureRunner::on_call(const Listeners& listeners, const ApiFunction& function,
                            const CUpti_CallbackData& call) {
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  for (size_t index = 0; index < listeners.size(); ++index) {
    Feature* const feature = listeners[enters ? index : listeners.size() - 1 - index];
    inside_feature([&] { feature->on_call(function, call); });
  }
}

void FeatureRunner::on_resource_event(CUpti_CallbackIdResource id,
                                      const CUpti_ResourceData* resource) {
  if (is_inside_feature_) return;
  for (const auto& feature : features_) {
    if (!feature->wants_resource_event(id)) continue;
    inside_feature([&] { feature->on_resource_event(id, resource); });
  }
}

}  // namespace gputime
