#include "session/cuda_tracing.hpp"

#include <optional>

#include "activity/activity_kinds.hpp"
#include "activity/activity_stream.hpp"
#include "host/call_tracer.hpp"
#include "os/os.hpp"
#include "session/feature_runner.hpp"

namespace gputime {
namespace {

// Before 12.6, attaching again after cuptiFinalize crashes programs that use graphs.
constexpr uint32_t kFinalizesSafely = 24;

struct CudaTracing {
  explicit CudaTracing(Recorder& recorder)
      : recorder(recorder),
        kinds(cupti, recorder.settings, recorder.health),
        activities(cupti, recorder),
        origins(recorder),
        calls(cupti, recorder, origins) {}

  Recorder& recorder;
  CuptiLibrary cupti{};
  ActivityKinds kinds;
  ActivityStream activities;
  Origins origins;
  CallTracer calls;
  std::optional<FeatureRunner> features;  // made once CUPTI is open
  std::atomic<bool> works{false};
};

std::atomic<CudaTracing*> tracing{nullptr};

// After a KeyboardInterrupt, Python shuts down in order and then kills itself, with no exit
// handlers.
void flush_when_python_ends() {
  const auto at_exit = reinterpret_cast<int (*)(void (*)())>(os::find_symbol(nullptr, "Py_AtExit"));
  if (!at_exit) return;
  at_exit([] {
    if (Recorder* recorder = Recorder::existing()) recorder->flush(std::chrono::seconds(1));
  });
}

// These frameworks keep GPU memory until the process ends, and the report must not call that a
// leak.
void note_caching_allocator(Health& health) {
  constexpr std::pair<const char*, const char*> kFrameworks[] = {{"libc10_cuda", "PyTorch"},
                                                                 {"xla_cuda_plugin", "JAX"},
                                                                 {"libtensorflow", "TensorFlow"},
                                                                 {"pinned_memory.cp", "CuPy"},
                                                                 {"librmm", "RMM"}};
  for (const auto& [library, framework] : kFrameworks) {
    if (!os::find_loaded_library(library).empty())
      return health.note(Note::kMemoryCache, framework);
  }
}

WindowLaunches::Evidence evidence_of_windows(const Settings& settings, uint32_t cupti_version) {
  using Evidence = WindowLaunches::Evidence;
  const bool times_calls = settings.calls != CallDetail::kNone;
  const bool program_opens_them = settings.paused || !settings.range.empty();
  if (can_pause_kernels(cupti_version)) {
    const bool will_close = program_opens_them || settings.duration_ns || settings.in_process;
    return times_calls && will_close ? Evidence::kIds : Evidence::kNotNeeded;
  }
  // Work that the program launches in a window of its own often runs after it. So those launches
  // get a callback even under `--calls none`.
  return times_calls || program_opens_them ? Evidence::kIds : Evidence::kTimes;
}

}  // namespace

void resume_tracing() {
  CudaTracing* const cuda = tracing;
  cuda->recorder.window.drive([cuda](bool on) {
    cuda->kinds.set_tracing(on);
    if (on) cuda->calls.enable_timing();
  });
  cuda->recorder.attach(cuda->activities);
}

void start_tracing(ThreadState& thread) {
  const uint64_t start_ns = os::now_ns();
  Recorder& recorder = thread.recorder;
  recorder.health.note(Note::kCuda, "used");
  if (!tracing || &tracing.load()->recorder != &recorder) tracing = new CudaTracing(recorder);
  CudaTracing* const cuda = tracing;  // CUPTI holds on to it for good
  if (cuda->cupti.open(recorder.settings.cupti, recorder.health) && cuda->calls.start() &&
      cuda->activities.start()) {
    if (recorder.settings.in_process) cuda->activities.catch_up();
    recorder.window_launches.start(evidence_of_windows(recorder.settings, cuda->cupti.version));
    const bool is_first_start = !cuda->features;
    if (is_first_start) cuda->features.emplace(recorder, cuda->cupti, cuda->kinds, cuda->origins);
    cuda->features->start();
    cuda->calls.attach(*cuda->features);
    cuda->works = true;
    resume_tracing();
    // Registered after the recorder's handler, so that features stop before its last flush.
    if (is_first_start) os::at_exit(FeatureRunner::stop_at_exit);
    note_caching_allocator(recorder.health);
    if (!recorder.settings.in_process) flush_when_python_ends();
  }
  thread.emit(ProfilerWorked{start_ns, os::now_ns()});
}

bool has_started_tracing() { return tracing; }

bool is_tracing(const ThreadState& thread) {
  const CudaTracing* const cuda = tracing;
  return cuda && cuda->works && &cuda->recorder == &thread.recorder;
}

void stop_features() {
  if (CudaTracing* const cuda = tracing; cuda && cuda->works) cuda->features->stop();
}

void stop_tracing() {
  CudaTracing* const cuda = tracing;
  if (!cuda) return;
  if (cuda->works.exchange(false)) {
    cuda->activities.stop();
    cuda->kinds.stop();
  }
  const CuptiLibrary& cupti = cuda->cupti;
  if (cuda->calls.stop() && cupti.finalize && cupti.version >= kFinalizesSafely) cupti.finalize();
}

void trace_openacc_through_cupti(void* register_callback, void* unregister_callback,
                                 void* look_up) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  if (!tracing) start_tracing(*thread);
  if (CudaTracing& cuda = *tracing; cuda.works && &cuda.recorder == &thread->recorder) {
    cuda.kinds.add_openacc(register_callback, unregister_callback, look_up);
  }
}

uint32_t traced_stream_id(void* stream) {
  const CudaTracing* const cuda = tracing;
  if (!cuda || &cuda->recorder != Recorder::existing() || !cuda->works ||
      !cuda->cupti.get_stream_id)
    return kNull32;
  uint32_t id;
  const CUptiResult result = cuda->cupti.get_stream_id(nullptr, CUstream(stream), 0, &id);
  return result == CUPTI_SUCCESS ? id : kNull32;
}

}  // namespace gputime
