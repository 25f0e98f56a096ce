#include "log/log_writer.hpp"

#include <cerrno>
#include <cstdio>

#include "log/log_header.hpp"
#include "log/process_folder.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr size_t kSegmentBytes = 16 << 20;
constexpr size_t kQueueLimitBytes = 32 << 20;
constexpr size_t kSmallChunkBytes = 16 << 10;

}  // namespace

LogWriter::LogWriter(const Settings& settings, Health& health)
    : health_(health), size_limit_(settings) {
  redirect(settings);
}

void LogWriter::start() {
  os::start_thread("gputime-writer", [this] { run(); });
}

void LogWriter::redirect(const Settings& target) {
  const std::lock_guard lock(file_mutex_);
  folder_.clear();
  ++gaps_;
  if (target.profile.empty()) return;
  // Made now, so that a process which dies at once is still known to have existed.
  folder_ = make_process_folder(target);
  origin_ns_ = target.origin_ns;
  header_ = SealedChunk::header(log_header(target));
  header_.write_head(kNull32);
  next_segment_ = next_sequence_ = 0;
  write_failed_ = false;
  segment_.clear();
  if (const int error = start_segment()) leave_error_marker(error);
}

void LogWriter::submit(SealedChunk chunk) {
  {
    const std::lock_guard lock(mutex_);
    // Small chunks get extra room: they carry the loss counts and the end marker.
    const bool small = chunk.bytes.size() <= kSmallChunkBytes;
    if (queued_bytes_ >= kQueueLimitBytes + (small ? 1 << 20 : 0)) {
      count_unwritten(chunk);
      return;
    }
    queued_bytes_ += chunk.bytes.size() + chunk.backup.size();
    queue_.push_back(std::move(chunk));
    ++submitted_count_;
  }
  submitted_.notify_one();
}

void LogWriter::wait_until_written(Deadline deadline) {
  std::unique_lock lock(mutex_);
  written_.wait_until(lock, deadline,
                      [this, goal = submitted_count_] { return written_count_ >= goal; });
}

void LogWriter::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    submitted_.wait(lock, [this] { return !queue_.empty(); });
    SealedChunk chunk = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      const std::lock_guard file_lock(file_mutex_);
      if (const int error = folder_.empty() ? 0 : write(chunk)) {
        count_unwritten(chunk);
        leave_error_marker(error);
      }
    } catch (const std::exception&) {
      count_unwritten(chunk);
    }
    lock.lock();
    queued_bytes_ -= chunk.bytes.size() + chunk.backup.size();
    ++written_count_;
    written_.notify_all();
  }
}

int LogWriter::start_segment() {
  char name[32];
  std::snprintf(name, sizeof name, "/%06u.log", next_segment_.load());
  if (const int error = os::create_file(folder_ + name)) return error;
  ++next_segment_;
  segment_ = folder_ + name;
  segment_bytes_ = 0;
  return os::append_to_file(segment_, header_.bytes + header_.bytes);  // twice, in case of damage
}

int LogWriter::write(SealedChunk& chunk) {
  if (segment_.empty() || segment_bytes_ >= kSegmentBytes) {
    if (const int error = start_segment()) return error;
  }
  // A failed write may have torn the headers too. Readers take them from anywhere in a segment.
  if (write_failed_) {
    if (const int error = os::append_to_file(segment_, header_.bytes)) return error;
  }
  if (!chunk.backup.empty()) {
    SealedChunk backup{chunk.backup};
    if (const int error = append(backup)) return error;
  }
  return append(chunk);
}

int LogWriter::append(SealedChunk& chunk) {
  chunk.write_head(next_sequence_);
  if (const int error = os::append_to_file(segment_, chunk.bytes)) return error;
  write_failed_ = false;
  ++next_sequence_;
  segment_bytes_ += chunk.bytes.size();
  size_limit_.count_written(chunk.bytes.size());
  return 0;
}

void LogWriter::count_unwritten(const SealedChunk& chunk) {
  health_.count(Count::kUnwritten, chunk.records);
  ++gaps_;
}

// The error is in the name because a full disk has room for an empty file, but not for its text.
void LogWriter::leave_error_marker(int error) {
  write_failed_ = true;
  if (error == ENOENT) segment_.clear();  // a launcher thought we had died, and converted it
  os::create_file(folder_ + "/write-error-" + std::to_string(error));
}

}  // namespace gputime
