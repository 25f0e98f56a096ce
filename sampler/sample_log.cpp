#include "sample_log.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "log/log_header.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr uint64_t kSegmentBytes = 2
                                   << 20;  // small, since the last one is converted after the exit

}  // namespace

SampleLog::SampleLog(std::string folder, const Settings& settings, uint64_t most_bytes)
    : folder_(std::move(folder)), header_(log_header(settings)), most_bytes_(most_bytes) {}

SampleLog::~SampleLog() {
  if (file_ >= 0) close(file_);
}

void SampleLog::note(const std::string& name, const std::string& value) {
  has_new_notes_ |= notes_.emplace(name, value).second;
}

bool SampleLog::flush(bool is_last) {
  if (!chunk_.records() && !has_new_notes_ && !(is_last && chunks_)) return true;
  if ((file_ < 0 || segment_bytes_ >= kSegmentBytes) && !start_segment()) return false;
  const bool is_full = most_bytes_ && bytes_ >= most_bytes_;
  if (is_full) note("size_limit", "reached");
  has_new_notes_ = false;
  for (const auto& [name, value] : notes_)
    chunk_.add(NoteRecord{chunk_.text(name), chunk_.text(value)});
  chunk_.add(Status{Time{os::now_ns()}, is_last || is_full});
  return write(chunk_.seal(), chunks_++) && !is_full;
}

bool SampleLog::start_segment() {
  if (file_ >= 0) close(file_);
  if (!segments_) mkdir(folder_.c_str(), 0777);
  char name[32];
  std::snprintf(name, sizeof name, "/%06u.log", segments_++);
  file_ = open((folder_ + name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  segment_bytes_ = 0;
  return file_ >= 0 && write(SealedChunk::header(header_), 0) &&
         write(SealedChunk::header(header_), 0);
}

bool SampleLog::write(SealedChunk chunk, uint32_t sequence) {
  chunk.write_head(sequence);
  bytes_ += chunk.bytes.size(), segment_bytes_ += chunk.bytes.size();
  return ::write(file_, chunk.bytes.data(), chunk.bytes.size()) == ssize_t(chunk.bytes.size());
}

}  // namespace gputime
