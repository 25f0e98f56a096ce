// What one run of the program leaves the next about a batch of kernels, when it runs once a pass.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gputime {

struct RerunBatch {
  uint64_t launches_hash = 0;
  std::vector<double> values;  // for each kernel, each counter; NaN until it is measured
  std::string data;            // CUPTI's, for counters that are still missing passes

  static RerunBatch load(const std::string& path, size_t most_bytes);  // empty if there is none
  void save(const std::string& path) const;
};

}  // namespace gputime
