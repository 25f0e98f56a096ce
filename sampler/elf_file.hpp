// The little that the sampler needs of a mapped binary: its exported symbols, and where it was
// loaded.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "proc_files.hpp"

namespace gputime {

// Returns what to add to an address in the file to get that in memory. `first` maps the file's
// start.
uint64_t load_bias(pid_t pid, const Mapping& first);

// Returns the file's exported symbols that begin with "Py" or "_Py". It is empty for any other
// file.
std::map<std::string, uint64_t> python_symbols(const std::string& path);

}  // namespace gputime
