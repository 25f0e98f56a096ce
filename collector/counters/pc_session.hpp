// CUPTI's continuous PC sampling in one context. Failures are thrown.
#pragma once

#include <cupti_pcsampling.h>

#include <functional>
#include <map>
#include <memory>

#include "counters/profiler_api.hpp"

namespace gputime {

// Throws if this CUPTI or this driver must not be used for PC sampling.
void check_pc_sampling_releases(const Api& cupti, int driver_cuda_version);

class PcSession {
 public:
  struct Stall {
    uint64_t module, offset;
    const char *symbol, *reason;
    uint32_t samples;
  };
  using Take = std::function<void(const Stall&)>;

  PcSession(const Api& cupti, CUcontext context);
  PcSession(const PcSession&) = delete;
  ~PcSession();

  // Both return how many samples were dropped. Neither waits for the GPU.
  uint64_t read(const Take& take);
  uint64_t finish(const Take& take);

 private:
  struct Buffer {
    void allocate(size_t instructions, size_t reasons);
    CUpti_PCSamplingData data{};
    std::vector<CUpti_PCSamplingPCData> instructions;
    std::vector<CUpti_PCSamplingStallReason> stalls;
  };

  void configure();
  void disable();
  uint64_t pass_on(const Buffer& buffer, const Take& take) const;

  const Api cupti_;
  const CUcontext context_;
  bool is_enabled_ = false;
  std::map<uint32_t, std::string> reasons_;
  std::unique_ptr<Buffer> cuptis_ = std::make_unique<Buffer>();
  Buffer ours_;
};

}  // namespace gputime
