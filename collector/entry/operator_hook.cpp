// The entry points of recording/operator_hook.py, which brackets each of PyTorch's operators.
#include "host/nvtx_names.hpp"
#include "os/os.hpp"
#include "session/recorder.hpp"

using namespace gputime;

namespace {

RangeEdge edge_now(const ThreadState& thread) {
  return {os::now_ns(), &operator_domain(), thread.recorder.window.epoch(), thread.operator_depth};
}

}  // namespace

// `call` is the operator's name and its inputs, with a tab between them.
extern "C" __attribute__((visibility("default"))) void gputime_begin_operator(const char* call) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  guarded([&] {
    thread->open_ranges.push(&operator_domain(), thread->operator_depth, call);
    thread->emit(RangePushed{edge_now(*thread)}, call);
  });
  ++thread->operator_depth;
}

extern "C" __attribute__((visibility("default"))) void gputime_end_operator() {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread || !thread->operator_depth) return;
  --thread->operator_depth;
  guarded([&] {
    thread->emit(RangePopped{edge_now(*thread)});
    thread->open_ranges.pop(&operator_domain(), thread->operator_depth);
  });
}
