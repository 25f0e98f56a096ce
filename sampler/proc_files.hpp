// What Linux's /proc says about another process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace gputime {

// Returns an empty string for a file that cannot be read.
std::string read_proc(pid_t pid, const std::string& name);

// Returns a field of a `stat` file, numbered as in proc(5), from the third on.
std::string stat_field(const std::string& stat, int number);

struct Mapping {
  uint64_t start, end, offset;
  bool is_executable;
  std::string path;
};

// Returns the mappings of files, in the order of their addresses.
std::vector<Mapping> mapped_files(pid_t pid);

std::vector<pid_t> thread_ids(pid_t pid);

}  // namespace gputime
