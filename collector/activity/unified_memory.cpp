// Adds migrations and page faults to the trace. CUPTI accepts their configuration only after the
// driver has started and before any context exists.
#include <atomic>
#include <vector>

#include "session/feature.hpp"

namespace gputime {
namespace {

constexpr CUpti_ActivityUnifiedMemoryCounterKind kEvents[] = {
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THROTTLING};
constexpr uint32_t kMigrationEvents = 2;  // the first two: GPUs before Pascal have no others

class UnifiedMemory final : public Feature {
 public:
  explicit UnifiedMemory(const FeatureSetup& setup) : kinds_(setup.activity_kinds) {}

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED;
  }

  void start() override { is_configured_ = false; }

  void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData*) override {
    if (is_configured_.exchange(true)) return;
    std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> events;
    for (const auto kind : kEvents) {
      events.push_back(
          {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
    }
    if (kinds_.configure_unified_memory(events.data(), events.size(), Note::kPageFaultsError) ||
        kinds_.configure_unified_memory(events.data(), kMigrationEvents,
                                        Note::kUnifiedMemoryError)) {
      kinds_.add_optional(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, Note::kUnifiedMemoryError);
    }
  }

 private:
  ActivityKinds& kinds_;
  std::atomic<bool> is_configured_{false};
};

}  // namespace

std::unique_ptr<Feature> make_unified_memory(const FeatureSetup& setup) {
  return std::make_unique<UnifiedMemory>(setup);
}

}  // namespace gputime
