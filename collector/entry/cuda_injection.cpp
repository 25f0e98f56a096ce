// The driver's way in: it calls InitializeInjection from the first cuInit.
#include "entry/cuda_injection.hpp"

#include "activity/activity_stream.hpp"
#include "counters/gpu_sampler.hpp"
#include "counters/kernel_counters.hpp"
#include "host/call_tracer.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

// Before 12.6, attaching again after cuptiFinalize crashes programs that use graphs.
constexpr uint32_t kFinalizesSafely = 24;

struct CudaTracing {
  explicit CudaTracing(Recorder& recorder)
      : recorder(recorder), activities(cupti, recorder), calls(cupti, recorder) {}

  Recorder& recorder;
  CuptiLibrary cupti{};
  ActivityStream activities;
  CallTracer calls;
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

// These keep what they allocate until the process ends, which is no leak.
void note_caching_allocator(Health& health) {
  constexpr std::pair<const char*, const char*> kFrameworks[] = {{"libc10_cuda", "PyTorch"},
                                                                 {"xla_cuda_plugin", "JAX"},
                                                                 {"libtensorflow", "TensorFlow"},
                                                                 {"pinned_memory.cp", "CuPy"},
                                                                 {"librmm", "RMM"}};
  for (const auto& [library, framework] : kFrameworks) {
    if (!os::find_loaded_library(library).empty()) return health.note("memory_cache", framework);
  }
}

void attach_counters(CudaTracing& cuda) {
  const Settings& settings = cuda.recorder.settings;
  if (settings.metrics.empty() && !settings.sample_gpu) return;
  // CUPTI opens these by bare name, and could get another release's.
  const std::string folder =
      cuda.cupti.path.substr(0, cuda.cupti.path.rfind(os::kFolderSeparator) + 1);
  std::string ignored;
  for (const char* name : os::kLibraries.beside_cupti) os::open_library(folder + name, ignored);

  const Api api = Api::open(cuda.cupti.path);
  if (settings.sample_gpu) {
    cuda.calls.attach(*new GpuSampler(api, cuda.recorder));
  } else {
    cuda.calls.attach(*new KernelCounters(api, cuda.recorder));
  }
}

}  // namespace

void start_tracing(ThreadState& thread) {
  const uint64_t start_ns = os::now_ns();
  Recorder& recorder = thread.recorder;
  recorder.health.note("cuda", "used");
  if (!tracing || &tracing.load()->recorder != &recorder) tracing = new CudaTracing(recorder);
  CudaTracing* const cuda = tracing;  // CUPTI holds on to it for good
  if (cuda->cupti.open(recorder.settings.cupti, recorder.health) && cuda->calls.start() &&
      cuda->activities.start()) {
    if (recorder.settings.in_process) cuda->activities.catch_up();
    attach_counters(*cuda);
    cuda->calls.before_readying_graphs([cuda] { cuda->activities.give_up_peer_copies(); });
    recorder.window.drive([cuda](bool on) {
      cuda->activities.set_tracing(on);
      cuda->calls.set_tracing(on);
    });
    cuda->calls.when_driver_is_ready([cuda] { cuda->activities.add_unified_memory(); });
    cuda->works = true;
    recorder.attach(cuda->activities);
    note_caching_allocator(recorder.health);
    if (!recorder.settings.in_process) flush_when_python_ends();
  }
  thread.emit(ProfilerWorked{start_ns, os::now_ns()});
}

void stop_tracing() {
  CudaTracing* const cuda = tracing;
  if (!cuda) return;
  if (cuda->works.exchange(false)) cuda->activities.stop();
  const CuptiLibrary& cupti = cuda->cupti;
  if (cuda->calls.stop() && cupti.finalize && cupti.version >= kFinalizesSafely) cupti.finalize();
}

void trace_openacc_through_cupti(void* register_callback, void* unregister_callback,
                                 void* look_up) {
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  if (!tracing) start_tracing(*thread);
  if (CudaTracing& cuda = *tracing; cuda.works && &cuda.recorder == &thread->recorder) {
    cuda.activities.add_openacc(register_callback, unregister_callback, look_up);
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

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace gputime;
  ThreadState* const thread = Recorder::this_thread();
  if (thread && !tracing && !thread->recorder.settings.in_process)
    guarded([&] { start_tracing(*thread); });
  return 1;  // failing here would fail the program's cuInit
}
