// With --rerun the program runs once for each pass. This carries the counter data of one batch of
// kernels from each run to the next.
#pragma once

#include <cstdint>
#include <string>

namespace gputime {

struct RerunBatch {
  uint64_t launches_hash = 0;
  std::string data;  // CUPTI's, with the passes so far

  static RerunBatch load(const std::string& path, size_t data_bytes);  // empty if there is none
  void save(const std::string& path) const;
};

}  // namespace gputime
