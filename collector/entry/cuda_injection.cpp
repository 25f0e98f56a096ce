// The driver's entry point: it calls InitializeInjection from the first cuInit.
#include "session/cuda_tracing.hpp"
#include "session/recorder.hpp"

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace gputime;
  ThreadState* const thread = Recorder::this_thread();
  if (thread && !has_started_tracing() && !thread->recorder.settings.in_process)
    guarded([&] { start_tracing(*thread); });
  return 1;  // failing here would fail the program's cuInit
}
