#include "log/log_writer.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <thread>

#include "log/log_header.hpp"
#include "log/process_folder.hpp"
#include "os/os.hpp"
#include "session/failure_marker.hpp"

namespace gputime {
namespace {

constexpr size_t kSegmentBytes = 16 << 20;
constexpr size_t kQueueLimitBytes = 32 << 20;
constexpr size_t kSmallChunkBytes = 16 << 10;

constexpr std::chrono::milliseconds kRetryPeriod{20};
constexpr int kMostRetries = 150;

bool lacks_descriptors(int error) { return error == EMFILE || error == ENFILE; }

}  // namespace

LogWriter::LogWriter(const Settings& settings, Health& health)
    : health_(health), size_limit_(settings), longest_segment_ns_(settings.segment_ns) {
  redirect(settings);
}

void LogWriter::start() {
  os::start_thread("gputime-writer", [this] { run(); }, os::ThreadKind::kFilesOnly);
  const std::lock_guard lock(mutex_);
  is_running_ = true;
}

void LogWriter::stop() {
  std::unique_lock lock(mutex_);
  stops_ = true;
  submitted_.notify_one();
  written_.wait(lock, [this] { return !is_running_; });
}

void LogWriter::redirect(const Settings& target) {
  const std::lock_guard lock(file_mutex_);
  folder_.clear();
  ++gaps_;
  if (target.profile.empty()) return;
  origin_ns_ = target.origin_ns;
  header_ = SealedChunk::header(log_header(target));
  header_.write_head(kNull32);
  // Made now, so that a process which dies at once is still known to have existed.
  folder_ = make_process_folder(target);
  next_segment_ = next_sequence_ = 0;
  write_failed_ = false;
  segment_.clear();
  start_segment();  // if this fails, the first chunk tries again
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
    submitted_.wait(lock, [this] { return stops_ || !queue_.empty(); });
    if (stops_) break;
    SealedChunk chunk = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      const std::lock_guard file_lock(file_mutex_);
      if (folder_.empty()) {
        file_.close();
      } else if (const int error = write_patiently(chunk)) {
        count_unwritten(chunk);
        leave_error_marker(error);
      }
    } catch (const std::exception&) {
      health_.count(Count::kInternalErrors, std::max<uint64_t>(1, chunk.records));
      ++gaps_;
      leave_failure_marker(Failure::kStarved);
    }
    lock.lock();
    queued_bytes_ -= chunk.bytes.size() + chunk.backup.size();
    ++written_count_;
    written_.notify_all();
  }
  is_running_ = false;
  written_.notify_all();
}

int LogWriter::start_segment() {
  char name[32];
  std::snprintf(name, sizeof name, "/%06u.log", next_segment_.load());
  std::string path = folder_ + name;
  const std::string headers = header_.bytes + header_.bytes;  // twice, in case of damage
  // It exists if an earlier try made it and then failed, since the folder is ours alone.
  if (const int error = os::create_file(path); error && error != EEXIST) return error;
  ++next_segment_;
  segment_ = std::move(path);
  segment_bytes_ = first_record_ns_ = 0;
  write_failed_ = os::append_to_file(segment_, headers) != 0;
  return 0;
}

// A lack of descriptors usually passes, and nothing has been written when it shows.
int LogWriter::write_patiently(SealedChunk& chunk) {
  int error;
  while (lacks_descriptors(error = write(chunk)) && retries_ < kMostRetries) {
    ++retries_;
    std::this_thread::sleep_for(kRetryPeriod);
  }
  if (!error) retries_ = 0;
  return error;
}

int LogWriter::write(SealedChunk& chunk) {
  // Heartbeats have no records, so an idle process stays in one segment.
  const bool is_old = longest_segment_ns_ && first_record_ns_ && chunk.records &&
                      os::now_ns() - first_record_ns_ >= longest_segment_ns_;
  if (segment_.empty() || segment_bytes_ >= kSegmentBytes || is_old) {
    // A process that may no longer create files goes on in the segment that it has open.
    if (const int error = start_segment(); error && segment_.empty()) return error;
  }
  if (chunk.records && !first_record_ns_) first_record_ns_ = os::now_ns();
  // A failed write may have torn the headers too. Readers take them from anywhere in a segment.
  if (write_failed_) {
    if (const int error = file_.append(segment_, header_.bytes)) return error;
  }
  if (!chunk.backup.empty()) {
    SealedChunk backup{chunk.backup};
    if (const int error = append(backup)) return error;
  }
  return append(chunk);
}

int LogWriter::append(SealedChunk& chunk) {
  chunk.write_head(next_sequence_);
  if (const int error = file_.append(segment_, chunk.bytes)) return error;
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
  const int marker_error = os::create_file(folder_ + "/write-error-" + std::to_string(error));
  if (marker_error && marker_error != EEXIST) leave_failure_marker(Failure::kNoLog, error);
}

}  // namespace gputime
