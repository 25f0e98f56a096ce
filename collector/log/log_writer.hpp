// Appends chunks to this process's numbered segments, on a thread of its own, so that a slow or
// full disk never holds the program up.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>

#include "log/chunk.hpp"
#include "log/repeat_schedule.hpp"
#include "log/size_limit.hpp"
#include "os/os.hpp"
#include "session/health.hpp"
#include "session/settings.hpp"

namespace gputime {

using Deadline = std::chrono::steady_clock::time_point;

class LogWriter {
 public:
  LogWriter(const Settings& settings, Health& health);

  // Starts the thread. From then on this object may be destroyed only after `stop`.
  void start();
  void stop();

  // Starts a new log. With no profile, chunks go nowhere. Throws NoProcessFolder.
  void redirect(const Settings& target);

  // Discards the chunk, and counts its records, when too much is already waiting.
  void submit(SealedChunk chunk);

  // Waits until all that was submitted so far has been handed to the operating system.
  void wait_until_written(Deadline deadline);

  LogPosition position(uint64_t chunk) const { return {chunk, next_segment_, gaps_}; }
  bool profile_is_full() const { return size_limit_.reached(); }
  int64_t origin_ns() const { return origin_ns_; }
  const std::string& folder() const { return folder_; }

 private:
  void run();
  int start_segment();
  int write_patiently(SealedChunk& chunk);
  int write(SealedChunk& chunk);
  int append(SealedChunk& chunk);
  void count_unwritten(const SealedChunk& chunk);
  void leave_error_marker(int error);

  Health& health_;

  SizeLimit size_limit_;
  std::atomic<uint32_t> next_segment_{0}, gaps_{0};

  std::mutex mutex_;
  std::condition_variable submitted_, written_;
  std::deque<SealedChunk> queue_;
  size_t queued_bytes_ = 0;
  uint64_t submitted_count_ = 0, written_count_ = 0;
  bool is_running_ = false, stops_ = false;

  std::mutex file_mutex_;
  std::string folder_;
  int64_t origin_ns_ = 0;
  SealedChunk header_;
  std::string segment_;  // empty when the next chunk needs a new one
  os::GrowingFile file_;
  size_t segment_bytes_ = 0;
  const uint64_t longest_segment_ns_;
  uint64_t first_record_ns_ = 0;  // in this segment
  uint32_t next_sequence_ = 0;
  bool write_failed_ = false;
  int retries_ = 0;  // since the last write that worked
};

}  // namespace gputime
