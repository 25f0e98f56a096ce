// Watches the size of the whole profile, for --max-size.
#pragma once

#include <algorithm>
#include <atomic>

#include "os/os.hpp"
#include "session/settings.hpp"

namespace gputime {

class SizeLimit {
 public:
  explicit SizeLimit(const Settings& settings) : settings_(settings) {}

  // Measuring the profile visits every file. So it is repeated only when this process has written
  // half of its share of the room that was left the last time.
  void count_written(size_t bytes) {
    if (!settings_.max_bytes || reached_ || (until_next_look_ -= bytes) > 0) return;
    const os::FolderSize size = os::measure_folder(settings_.profile);
    const int64_t room = settings_.max_bytes - size.bytes;
    reached_ = room <= 0;
    until_next_look_ = room / (2 * std::max<int64_t>(1, size.subfolders));
  }

  bool reached() const { return reached_; }

 private:
  const Settings& settings_;
  int64_t until_next_look_ = 0;
  std::atomic<bool> reached_{false};
};

}  // namespace gputime
