#include "session/health.hpp"

#include <utility>

namespace gputime {
namespace {

// These names are part of the log's format: reports look them up in profiles of any age.
constexpr std::pair<Count, const char*> kCountNames[] = {
    {Count::kDroppedByCupti, "dropped_by_cupti"},
    {Count::kUntimed, "untimed"},
    {Count::kUnknownKind, "unknown_kind"},
    {Count::kDroppedHostEvents, "dropped_host_events"},
    {Count::kUnwritten, "unwritten"},
    {Count::kInternalErrors, "internal_errors"},
    {Count::kProfilerStarts, "profiler_starts"},
    {Count::kRangeMatches, "range_matches"},
    {Count::kUnmatchedCounters, "unmatched_counters"},
    {Count::kSampleOverflows, "sample_overflows"},
    {Count::kEarlierGraphs, "earlier_graphs"},
    {Count::kDroppedPcSamples, "dropped_pc_samples"},
};

constexpr std::pair<Note, const char*> kNoteNames[] = {
    {Note::kCuda, "cuda"},
    {Note::kCuptiPath, "cupti_path"},
    {Note::kCuptiLoadedBy, "cupti_loaded_by"},
    {Note::kCuptiVersion, "cupti_version"},
    {Note::kCuptiLacks, "cupti_lacks"},
    {Note::kCuptiHolder, "cupti_holder"},
    {Note::kCuptiError, "cupti_error"},
    {Note::kUnknownPython, "unknown_python"},
    {Note::kUnknownPytorch, "unknown_pytorch"},
    {Note::kOperatorsError, "operators_error"},
    {Note::kLaunchesKernels, "launches_kernels"},
    {Note::kLaunchesGraphs, "launches_graphs"},
    {Note::kCuptiShutDown, "cupti_shut_down"},
    {Note::kCuptiShutDownAtNs, "cupti_shut_down_at_ns"},
    {Note::kMemoryCache, "memory_cache"},
    {Note::kFullAtNs, "full_at_ns"},
    {Note::kPeerCopies, "peer_copies"},
    {Note::kKernelsStayTraced, "kernels_stay_traced"},
    {Note::kAllocationsError, "allocations_error"},
    {Note::kPageFaultsError, "page_faults_error"},
    {Note::kUnifiedMemoryError, "unified_memory_error"},
    {Note::kOpenaccError, "openacc_error"},
    {Note::kCounterPasses, "counter_passes"},
    {Note::kCountersError, "counters_error"},
    {Note::kGaugesError, "gauges_error"},
    {Note::kPcSamplingError, "pc_sampling_error"},
    {Note::kOutOfMemory, "out_of_memory"},
    {Note::kOutOfMemoryAtNs, "out_of_memory_at_ns"},
    {Note::kRefusedBytes, "refused_bytes"},
};

template <class Enum, size_t kSize>
constexpr bool names_all_in_order(const std::pair<Enum, const char*> (&names)[kSize]) {
  for (size_t index = 0; index < kSize; ++index) {
    if (names[index].first != static_cast<Enum>(index)) return false;
  }
  return static_cast<Enum>(kSize) == Enum::kEnd;
}
static_assert(names_all_in_order(kCountNames) && names_all_in_order(kNoteNames));

}  // namespace

void Health::note(Note what, const std::string& value) {
  const std::lock_guard lock(mutex_);
  notes_[what] = value;
}

std::string Health::noted(Note what) {
  const std::lock_guard lock(mutex_);
  const auto found = notes_.find(what);
  return found == notes_.end() ? "" : found->second;
}

void Health::clear_counts() {
  for (auto& count : counts_) count = 0;
}

void Health::clear_notes() {
  const std::lock_guard lock(mutex_);
  notes_.clear();
}

void Health::write(Chunk& chunk) {
  for (const auto& [what, name] : kCountNames) {
    const uint64_t value = counts_[static_cast<size_t>(what)].load(std::memory_order_relaxed);
    if (value) chunk.add(CountRecord{value, chunk.text(name)});
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [what, value] : notes_) {
    const char* const name = kNoteNames[static_cast<size_t>(what)].second;
    chunk.add(NoteRecord{chunk.text(name), chunk.text(value)});
  }
}

}  // namespace gputime
