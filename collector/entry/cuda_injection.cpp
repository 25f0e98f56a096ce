// The driver's entry point: it calls InitializeInjection from the first cuInit.
#include "session/cuda_tracing.hpp"
#include "session/recorder.hpp"

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace gputime;
  ThreadState* const thread = Recorder::this_thread();
  bool has_failed = !thread && Recorder::existing();
  if (thread && !has_started_tracing() && !thread->recorder.settings.in_process) {
    try {
      start_tracing(*thread);
    } catch (const std::exception&) {
      has_failed = true;
    }
  }
  // The driver calls us only once, so all of this process's GPU work is lost.
  if (has_failed) leave_failure_marker(Failure::kNoMemory);
  return 1;  // failing here would fail the program's cuInit
}
