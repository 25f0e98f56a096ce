// The entry points of recording/memory_hook.py.
#include "os/os.hpp"
#include "session/recorder.hpp"
#include "stacks/memory_watch.hpp"

using namespace gputime;

extern "C" __attribute__((visibility("default"))) void gputime_note_tensor(uint32_t device,
                                                                           uint64_t address,
                                                                           int64_t bytes) {
  record_tensor(device, address, bytes, kNull64);
}

// `error` is JSON, with the exception's message and its traceback.
extern "C" __attribute__((visibility("default"))) void gputime_note_out_of_memory(
    const char* error) {
  ThreadState* const thread = Recorder::existing() ? Recorder::this_thread() : nullptr;
  if (!thread) return;
  Recorder& recorder = thread->recorder;
  guarded([&] {
    recorder.health.note(Note::kOutOfMemory, error);
    recorder.health.note(Note::kOutOfMemoryAtNs,
                         std::to_string(int64_t(os::now_ns() - recorder.writer.origin_ns())));
  });
}
