// Samples each GPU that the program uses, from its first launch on: counters through CUPTI's PM
// sampling, and clocks and power through NVML. Either may fail without the other.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "counters/metrics.hpp"
#include "session/call_observer.hpp"

namespace gputime {

class GpuSampler final : public CallObserver {
 public:
  GpuSampler(const Api& cupti, Recorder& recorder)
      : CallObserver(recorder), cupti_(cupti), metrics_(recorder.settings.sampled) {}

 private:
  struct Gpu {
    int device;
    std::unique_ptr<CounterSchedule> schedule;
    CUpti_PmSampling_Object* sampler = nullptr;
    Image data;
    uint64_t started_ns = 0, gauged_ns = 0;
    std::optional<int64_t> clock_offset_ns;
    void* nvml_handle = nullptr;
  };

  void on_call(ThreadState& thread, const ApiFunction& function,
               const CUpti_CallbackData& call) override;
  void on_exit(ThreadState& thread) override;

  void add_gpu(ThreadState& thread, int device);
  void start_counters(Gpu& gpu);
  void clear(Gpu& gpu);
  bool is_wanted(uint64_t start_ns) const;
  void read_all(ThreadState& thread);
  bool read_counters(ThreadState& thread, Gpu& gpu);  // true if more are waiting

  template <class Body>
  bool attempt(const char* note, Body body);

  const Api cupti_;
  const Metrics metrics_;
  std::atomic<CUcontext> latest_context_{nullptr};

  std::mutex mutex_;
  std::map<int, Gpu> gpus_;
  bool has_ended_ = false;
};

}  // namespace gputime
