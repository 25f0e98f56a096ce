// Lends CUPTI its buffers, and moves the records that come back in them into the log.
#pragma once

#include <mutex>

#include "activity/buffer_pool.hpp"
#include "activity/cupti_library.hpp"
#include "session/recorder.hpp"

namespace gputime {

class ActivityStream final : public GpuSource {
 public:
  ActivityStream(const CuptiLibrary& cupti, Recorder& recorder)
      : cupti_(cupti), recorder_(recorder) {}

  bool start();
  void catch_up();  // lists the devices of a driver that started before we did
  void stop();

  void flush() override;
  void flush_for_exit() override;

 private:
  static void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* bytes, size_t* max_records);
  static void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used);

  void read_returned(Buffer& buffer, size_t used);
  size_t read_withheld();
  void add(Buffer& buffer, CUpti_Activity* activity);
  void submit();

  static inline ActivityStream* instance_ = nullptr;  // CUPTI's callbacks carry no user data

  const CuptiLibrary& cupti_;
  Recorder& recorder_;

  BufferPool buffers_;

  std::mutex chunk_mutex_;
  Chunk chunk_;
};

}  // namespace gputime
