// Decides which kinds of activity CUPTI records, and switches them with the recording window.
#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "activity/cupti_library.hpp"
#include "session/health.hpp"
#include "session/settings.hpp"

namespace gputime {

class ActivityKinds {
 public:
  ActivityKinds(const CuptiLibrary& cupti, const Settings& settings, Health& health);

  void set_tracing(bool on);

  // Keeps kernels traced until `release_kernels`. If they are not traced now, it does so only if
  // `turns_on`. Returns whether it did.
  bool hold_kernels(bool turns_on);
  void release_kernels();

  // If CUPTI refuses an optional kind, that is noted as `error` and tracing goes on.
  void add_optional(CUpti_ActivityKind kind, Note error);
  void remove_for_good(CUpti_ActivityKind kind);

  // Switches off the kinds that stay on between windows, so the GPU must be idle. It also drops
  // those that were added, since their set-up is lost when CUPTI is detached.
  void stop();

  void add_openacc(void* register_callback, void* unregister_callback, void* look_up);

  // Returns false, and notes `error`, if CUPTI cannot trace these events.
  bool configure_unified_memory(CUpti_ActivityUnifiedMemoryCounterConfig* events, uint32_t count,
                                Note error);

 private:
  struct Kind {
    CUpti_ActivityKind kind;
    Note error = Note::kCuptiError;  // this one means that the trace as a whole has failed
  };

  bool stays_on(CUpti_ActivityKind kind) const;
  void enable(const Kind& each);
  void pause(const Kind& each);
  bool succeeded(CUptiResult result, Note error);

  const CuptiLibrary& cupti_;
  Health& health_;
  const Kind kernels_;

  std::mutex mutex_;
  bool is_tracing_ = false;
  int kernel_holds_ = 0;
  std::vector<Kind> standard_, added_;
  std::set<CUpti_ActivityKind> staying_on_;
};

}  // namespace gputime
