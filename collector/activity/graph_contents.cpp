// Knows which graphs are sure to run something, so that a launch with no record can be judged.
//
// A graph may hold only memory nodes, or keep its kernels behind a condition, and CUPTI ties the
// kernels of a conditional node to no launch. CUPTI 13.0 also calls every node a kernel node. So a
// node is judged by the call that made it.
#include <array>
#include <atomic>
#include <mutex>
#include <unordered_set>

#include "session/feature.hpp"

namespace gputime {
namespace {

// How many of this thread's calls in progress make nodes that are not sure to run on the GPU.
thread_local int calls_making_no_work = 0;

// The instantiated graphs. It is read at every graph launch, so it has no lock.
class Instances {
 public:
  enum Knowledge : uintptr_t { kUnseen, kMayRunNothing, kRunsWork };

  Knowledge of(uintptr_t instance) {
    const std::atomic<uintptr_t>* const slot = find(instance, instance);
    return slot ? Knowledge(*slot & kKnowledgeBits) : kUnseen;
  }

  void add(uintptr_t instance, Knowledge knowledge) {
    std::atomic<uintptr_t>* slot = find(instance, instance);
    if (slot || (slot = find(instance, 0))) *slot = instance | knowledge;
  }

  void remove(uintptr_t instance) {
    if (std::atomic<uintptr_t>* const slot = find(instance, instance)) *slot = 0;
  }

  void clear() {
    for (auto& slot : slots_) slot = 0;
  }

 private:
  static constexpr uintptr_t kKnowledgeBits = 3;  // handles are aligned
  static constexpr size_t kSlotBits = 15, kProbes = 16;

  std::atomic<uintptr_t>* find(uintptr_t near, uintptr_t wanted) {
    const size_t first = uint64_t{near} * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
    for (size_t place = first; place < first + kProbes; ++place) {
      if ((slots_[place] & ~kKnowledgeBits) == wanted) return &slots_[place];
    }
    return nullptr;
  }

  std::array<std::atomic<uintptr_t>, (1 << kSlotBits) + kProbes> slots_{};
};

class GraphContents final : public Feature {
 public:
  explicit GraphContents(const FeatureSetup& setup)
      : sink_(setup.sink), attaches_late_(setup.settings.in_process) {}

  bool wants_call(const ApiFunction& function) const override {
    return function.role == Role::kGraphLaunch || function.graph_effect != GraphEffect::kNone;
  }

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING ||
           id == CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING;
  }

  void start() override {  // between two recordings, graphs came and went unseen
    const std::lock_guard lock(mutex_);
    with_work_.clear();
    instances_.clear();
  }

  void on_call(const ApiFunction& function, const CUpti_CallbackData& call) override {
    const bool enters = call.callbackSite == CUPTI_API_ENTER;
    if (function.graph_effect == GraphEffect::kAddsNoWork) {
      calls_making_no_work = std::max(0, calls_making_no_work + (enters ? 1 : -1));
    } else if (call.functionParams && function.role == Role::kGraphLaunch) {
      if (enters) before_launch(argument<uintptr_t>(call.functionParams, 0));
    } else if (call.functionParams && succeeded(call)) {
      after_change(function.graph_effect, call);
    }
  }

  void on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource) override {
    const auto* data = static_cast<const CUpti_GraphData*>(resource->resourceDescriptor);
    if (!data) return;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) sink_.note_new_graph_node();
    const std::lock_guard lock(mutex_);
    if (id != CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
      with_work_.erase(reinterpret_cast<uintptr_t>(data->graph));
    } else if (!calls_making_no_work) {
      with_work_.insert(reinterpret_cast<uintptr_t>(data->graph));
    }
  }

 private:
  void before_launch(uintptr_t instance) {
    const Instances::Knowledge knowledge = instances_.of(instance);
    if (knowledge == Instances::kRunsWork || !sink_.is_recording()) return;
    sink_.excuse_current_call();
    if (knowledge == Instances::kUnseen && attaches_late_) sink_.count(Count::kEarlierGraphs);
  }

  void after_change(GraphEffect effect, const CUpti_CallbackData& call) {
    const uintptr_t first = argument<uintptr_t>(call.functionParams, 0);
    const std::lock_guard lock(mutex_);
    if (effect == GraphEffect::kDestroysInstance) return instances_.remove(first);
    if (effect == GraphEffect::kSwitchesNode)
      return instances_.add(first, Instances::kMayRunNothing);
    const uintptr_t made = *reinterpret_cast<const uintptr_t*>(first);
    const bool has_work = with_work_.count(argument<uintptr_t>(call.functionParams, 1));
    if (effect == GraphEffect::kInstantiates) {
      instances_.add(made, has_work ? Instances::kRunsWork : Instances::kMayRunNothing);
    } else if (!has_work) {  // a clone, whose nodes were all announced as new
      with_work_.erase(made);
    }
  }

  const FeatureSink sink_;
  const bool attaches_late_;
  std::mutex mutex_;
  std::unordered_set<uintptr_t> with_work_;  // graphs with a kernel, copy or memset of their own
  Instances instances_;
};

}  // namespace

std::unique_ptr<Feature> make_graph_contents(const FeatureSetup& setup) {
  const bool times_calls = setup.settings.calls != CallDetail::kNone;
  return times_calls || setup.settings.in_process ? std::make_unique<GraphContents>(setup)
                                                  : nullptr;
}

}  // namespace gputime
