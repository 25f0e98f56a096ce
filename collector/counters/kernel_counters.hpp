// Measures counters for each kernel. Launches that follow one another share a batch, since
// starting and stopping the profiler costs more than a small kernel.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "counters/launch_filter.hpp"
#include "counters/metrics.hpp"
#include "counters/range_session.hpp"
#include "counters/rerun_batch.hpp"
#include "session/call_observer.hpp"

namespace gputime {

class KernelCounters final : public CallObserver {
 public:
  KernelCounters(const Api& cupti, Recorder& recorder);

 private:
  struct Context {
    std::mutex mutex;  // held through each launch, so that our order of kernels is the profiler's
    CUcontext handle;
    uint32_t number;
    std::unique_ptr<RangeSession> session;
    bool has_failed = false;

    uint64_t batch_start_ns = 0;  // 0 between batches
    uint64_t batches = 0, batch_hash = 0;
    RerunBatch earlier;
    std::vector<uint64_t> correlations;
  };

  void on_call(ThreadState& thread, const ApiFunction& function,
               const CUpti_CallbackData& call) override;
  void on_context_end(ThreadState& thread, CUcontext handle) override;
  void on_exit(ThreadState& thread) override;

  void before_launch(ThreadState& thread, Context& context, const ApiFunction& function,
                     const CUpti_CallbackData& call);
  void after_launch(ThreadState& thread, Context& context, const CUpti_CallbackData& call);
  bool is_measured(ThreadState& thread, Context& context, const char* symbol,
                   const LaunchShape& shape);
  void start_batch(Context& context);
  void finish_batch(ThreadState& thread, Context& context);
  void finish_batches(ThreadState& thread, CUcontext only = nullptr, uint64_t older_than_ns = 0);
  bool distorts(const Context& context) const;
  std::string batch_file(const Context& context, int64_t run) const;
  void keep_values(ThreadState& thread, Context& context);
  Context& context_of(CUcontext handle);

  template <class Body>
  void attempt(Context& context, Body body);

  const Api cupti_;
  const Metrics metrics_;
  const bool is_rerun_;
  std::atomic<int> open_captures_{0};
  std::atomic<bool> has_ended_{false};

  std::mutex mutex_;
  LaunchFilter filter_;
  std::map<CUcontext, Context> contexts_;
};

}  // namespace gputime
