// What the report needs in order to say whether this process's capture is complete.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "log/chunk.hpp"

namespace gputime {

enum class Count {
  kDroppedByCupti,
  kUntimed,
  kUnknownKind,
  kDroppedHostEvents,
  kUnwritten,
  kInternalErrors,
  kProfilerStarts,
  kRangeMatches,
  kUnmatchedCounters,
  kSampleOverflows,
};

class Health {
 public:
  void count(Count what, uint64_t amount = 1) {
    counts_[static_cast<size_t>(what)].fetch_add(amount, std::memory_order_relaxed);
  }

  void note(const std::string& name, const std::string& value) {
    const std::lock_guard lock(mutex_);
    notes_[name] = value;
  }

  std::string noted(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = notes_.find(name);
    return found == notes_.end() ? "" : found->second;
  }

  void clear() {
    for (auto& count : counts_) count = 0;
    const std::lock_guard lock(mutex_);
    notes_.clear();
  }

  void write(Chunk& chunk) {
    for (size_t index = 0; index < counts_.size(); ++index) {
      const uint64_t value = counts_[index].load(std::memory_order_relaxed);
      if (value) chunk.add(Counter{value, chunk.text(kCountNames[index])});
    }
    const std::lock_guard lock(mutex_);
    for (const auto& [name, value] : notes_) chunk.add(Note{chunk.text(name), chunk.text(value)});
  }

 private:
  static constexpr std::array kCountNames = {
      "dropped_by_cupti",   "untimed",         "unknown_kind",    "dropped_host_events",
      "unwritten",          "internal_errors", "profiler_starts", "range_matches",
      "unmatched_counters", "sample_overflows"};

  std::array<std::atomic<uint64_t>, kCountNames.size()> counts_{};
  std::mutex mutex_;
  std::map<std::string, std::string> notes_;
};

}  // namespace gputime
