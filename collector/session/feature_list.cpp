#include "session/feature_list.hpp"

// Each line names the function that makes one feature, or returns null if it was not asked for.
// Features see a call's entry in this order, and its exit in the reverse order.
#define FOR_EACH_FEATURE(DO) \
  DO(make_peer_copy_guard)   \
  DO(make_device_launches)   \
  DO(make_stack_size_reader) \
  DO(make_graph_contents)    \
  DO(make_graph_times_guard) \
  DO(make_graph_origins)     \
  DO(make_memory_watch)      \
  DO(make_unified_memory)    \
  DO(make_gauges)            \
  DO(make_gpu_sampler)       \
  DO(make_launch_arguments)  \
  DO(make_pc_sampler)        \
  DO(make_kernel_counters)

namespace gputime {

#define DECLARE(make) std::unique_ptr<Feature> make(const FeatureSetup& setup);
FOR_EACH_FEATURE(DECLARE)

std::vector<std::unique_ptr<Feature>> make_features(const FeatureSetup& setup) {
  std::vector<std::unique_ptr<Feature>> features;
#define LIST(make) make,
  for (const auto make : {FOR_EACH_FEATURE(LIST)}) {
    guarded([&] {
      if (auto feature = make(setup)) features.push_back(std::move(feature));
    });
  }
  return features;
}

}  // namespace gputime
