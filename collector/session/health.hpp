// What the report needs in order to say whether this process's capture is complete.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "log/chunk.hpp"

namespace gputime {

// How often something happened. Most of these are losses.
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
  kEarlierGraphs,
  kDroppedPcSamples,
  kEnd,
};

// A fact about the process, with a text as its value. A later value replaces an earlier one.
enum class Note {
  kCuda,
  kCuptiPath,
  kCuptiLoadedBy,
  kCuptiVersion,
  kCuptiLacks,
  kCuptiHolder,
  kCuptiError,
  kUnknownPython,
  kUnknownPytorch,
  kOperatorsError,
  kLaunchesKernels,
  kLaunchesGraphs,
  kCuptiShutDown,
  kCuptiShutDownAtNs,
  kMemoryCache,
  kFullAtNs,
  kPeerCopies,
  kKernelsStayTraced,
  kAllocationsError,
  kPageFaultsError,
  kUnifiedMemoryError,
  kOpenaccError,
  kCounterPasses,
  kCountersError,
  kGaugesError,
  kPcSamplingError,
  kOutOfMemory,
  kOutOfMemoryAtNs,
  kRefusedBytes,
  kEnd,
};

class Health {
 public:
  void count(Count what, uint64_t amount = 1) {
    counts_[static_cast<size_t>(what)].fetch_add(amount, std::memory_order_relaxed);
  }

  void note(Note what, const std::string& value);
  std::string noted(Note what);  // empty if it was not noted

  void clear_counts();
  void clear_notes();
  void write(Chunk& chunk);

 private:
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Count::kEnd)> counts_{};
  std::mutex mutex_;
  std::map<Note, std::string> notes_;
};

}  // namespace gputime
