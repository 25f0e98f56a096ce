// The entry points of recording/operator_hook.py, which brackets each of PyTorch's operators.
#include "host/nvtx_names.hpp"
#include "os/os.hpp"
#include "session/cuda_tracing.hpp"
#include "session/recorder.hpp"
#include "stacks/origins.hpp"

using namespace gputime;

namespace {

RangeEdge edge_now(const ThreadState& thread) {
  return {os::now_ns(), &operator_domain(), thread.recorder.window.epoch(), thread.operator_depth};
}

}  // namespace

// `call` is the operator's name and its inputs, with a tab between them.
extern "C" __attribute__((visibility("default"))) void gputime_begin_operator(const char* call,
                                                                              int hook_frames) {
  ThreadState* const thread = Recorder::this_thread();
  Origins* const origins = traced_origins();
  if (!thread || !origins) return;
  guarded([&] {
    thread->open_ranges.push(&operator_domain(), thread->operator_depth, call);
    thread->emit(RangePushed{edge_now(*thread)}, call);
    origins->begin_operator(*thread, hook_frames);
  });
}

extern "C" __attribute__((visibility("default"))) void gputime_end_operator() {
  ThreadState* const thread = Recorder::this_thread();
  Origins* const origins = traced_origins();
  if (!thread || !origins) return;
  origins->end_operator(*thread);
  guarded([&] {
    thread->emit(RangePopped{edge_now(*thread)});
    thread->open_ranges.pop(&operator_domain(), thread->operator_depth);
  });
}
