// The OpenACC runtime of NVIDIA's compilers, as far as a profiler sees it: it offers itself to the
// libraries in ACC_PROFLIB, and its events reach them as CUPTI's records.
#include <dlfcn.h>
#include <unistd.h>

#include "cupti_state.hpp"
#include "driver.hpp"

namespace {

void register_callback(int, void*, int) { abort(); }  // only CUPTI knows this runtime's numbers

template <class Record, class Body>
void event(Record record, CUpti_ActivityKind kind, CUpti_OpenAccEventKind what, int line,
           Body body) {
  record.kind = kind;
  record.eventKind = what;
  record.parentConstruct = CUPTI_OPENACC_CONSTRUCT_KIND_PARALLEL;
  record.srcFile = "/src/solver.f90";
  record.funcName = "solve";
  record.lineNo = line;
  record.cuThreadId = gettid();
  record.start = fake::now_ns();
  body();
  record.end = fake::now_ns();
  fake::add_record(&record, record.end);
}

void region(CUpti_OpenAccEventKind what, int line, const std::function<void()>& body) {
  event(CUpti_ActivityOpenAccOther{}, CUPTI_ACTIVITY_KIND_OPENACC_OTHER, what, line, body);
}

}  // namespace

extern "C" void double_run_openacc() {
  void* const tool = dlopen(getenv("ACC_PROFLIB"), RTLD_NOW);
  using Register = decltype(&register_callback);
  reinterpret_cast<void (*)(Register, Register, void*)>(dlsym(tool, "acc_register_library"))(
      register_callback, register_callback, nullptr);
  double_init();

  region(CUPTI_OPENACC_EVENT_KIND_ENTER_DATA, 10, [] {
    CUpti_ActivityOpenAccData upload{};
    upload.bytes = 4000;
    upload.varName = "grid";
    event(upload, CUPTI_ACTIVITY_KIND_OPENACC_DATA, CUPTI_OPENACC_EVENT_KIND_ENQUEUE_UPLOAD, 10,
          [] { double_copy("cudaMemcpy", CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1, 3, 4000, 700, 7); });
  });
  for (const uint64_t ns : {1000, 3000}) {
    region(CUPTI_OPENACC_EVENT_KIND_COMPUTE_CONSTRUCT, 21, [&] {
      CUpti_ActivityOpenAccLaunch launch{};
      launch.numGangs = 65535;
      launch.vectorLength = 128;
      launch.kernelName = "solve_21_gpu";
      event(launch, CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH, CUPTI_OPENACC_EVENT_KIND_ENQUEUE_LAUNCH, 21,
            [&] { double_launch("cuLaunchKernel", "solve_21_gpu", ns, 7, 65535, 128); });
      double_synchronize();
    });
  }
  region(CUPTI_OPENACC_EVENT_KIND_EXIT_DATA, 10, [] {});
}
