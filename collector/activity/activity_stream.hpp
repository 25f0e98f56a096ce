// Lends CUPTI its buffers, and moves the records that come back in them into the log.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "activity/buffer_pool.hpp"
#include "activity/cupti_library.hpp"
#include "session/recorder.hpp"

namespace gputime {

class ActivityStream final : public GpuSource {
 public:
  ActivityStream(const CuptiLibrary& cupti, Recorder& recorder)
      : cupti_(cupti), recorder_(recorder) {}

  bool start();
  void catch_up();  // with a driver that started before we did
  void stop();
  void set_tracing(bool on);
  void give_up_peer_copies();
  void add_unified_memory();  // once the driver has started, and before any context
  void add_openacc(void* register_callback, void* unregister_callback, void* look_up);

  void flush() override;
  void flush_for_exit() override;

 private:
  // Its failure costs only that feature.
  struct ExtraKind {
    CUpti_ActivityKind kind;
    const char* feature;
  };

  static void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* bytes, size_t* max_records);
  static void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used);

  bool succeeded(CUptiResult result, const char* step);
  bool note_outcome(const char* feature, CUptiResult result);
  void add_extra(const ExtraKind& extra);
  void switch_extra(const ExtraKind& extra);
  void read_returned(Buffer& buffer, size_t used);
  size_t read_withheld();
  void add(Buffer& buffer, CUpti_Activity* activity);
  void submit();

  static inline ActivityStream* instance_ = nullptr;  // CUPTI's callbacks carry no user data

  const CuptiLibrary& cupti_;
  Recorder& recorder_;

  std::mutex kinds_mutex_;
  bool is_tracing_ = false;
  std::atomic<bool> wants_peer_copies_{true};
  std::vector<ExtraKind> extra_kinds_{{CUPTI_ACTIVITY_KIND_MEMORY2, "allocations"}};

  BufferPool buffers_;

  std::mutex chunk_mutex_;
  Chunk chunk_;
};

}  // namespace gputime
