// Which launches get their counters measured.
#pragma once

#include <string>
#include <unordered_map>

#include "log/records.hpp"
#include "session/settings.hpp"

namespace gputime {

class LaunchFilter {
 public:
  explicit LaunchFilter(const Settings& settings) : settings_(settings) {}

  // Counts this launch. It may be wanted, and yet be one more than is worth a replay.
  bool wants(const char* symbol);
  bool is_worth_a_replay(const char* symbol, const LaunchShape& shape);

 private:
  struct Seen {
    bool matches = false;
    int64_t launches = 0;
  };

  const Settings& settings_;
  std::unordered_map<std::string, Seen> kernels_;
  std::unordered_map<uint64_t, int> replays_;  // by a hash of the kernel and its shape
};

uint64_t launch_hash(const char* symbol, const LaunchShape& shape);

}  // namespace gputime
