// What the features that sample a GPU have in common: when they begin, and which samples they keep.
#pragma once

#include <algorithm>
#include <atomic>

#include "session/feature.hpp"

namespace gputime {

inline bool is_driver_launch(const ApiFunction& function) {
  return function.is_drivers &&
         (function.role == Role::kLaunch || function.role == Role::kGraphLaunch);
}

// Spots the launches that may be the first on their GPU, with no lock for all the others.
class ContextChanges {
 public:
  bool is_change(CUcontext context) {
    if (!context || latest_.load(std::memory_order_relaxed) == context) return false;
    latest_ = context;
    return true;
  }

 private:
  std::atomic<CUcontext> latest_{nullptr};
};

// A window's kernels may run long after it has closed, so samples are kept for a while longer.
// Readers drop those that lie beyond the window's last kernel.
inline bool is_sample_wanted(const FeatureSink& sink, uint64_t start_ns) {
  constexpr uint64_t kAfterWindowNs = 2'000'000'000;
  return sink.was_recording_since(start_ns - std::min(start_ns, kAfterWindowNs));
}

}  // namespace gputime
