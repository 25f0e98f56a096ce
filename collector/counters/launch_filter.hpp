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

  // Counts this launch, and returns whether the user's options select it.
  bool wants(const char* symbol);

  // Replays are slow, so by default only the first few launches of each shape get one.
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
