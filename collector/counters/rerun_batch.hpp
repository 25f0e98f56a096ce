// What one run of the program leaves the next about a batch of kernels, when it runs once a pass.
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
