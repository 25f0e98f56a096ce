#include "counters/launch_filter.hpp"

#include <cxxabi.h>

#include <cstdlib>

#include "os/os.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

constexpr int kReplaysAShape = 3;

// A replay of these would wait for ever, and even one pass would run them one at a time.
constexpr const char* kTalksToOtherRanks = "nccl|nvshmem|multimem_|cross_device_reduce|all_?reduce";

std::string demangled(const char* symbol) {
  char* const text = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  const std::string name = text && *symbol == '_' ? text : symbol;
  std::free(text);
  return name;
}

}  // namespace

bool LaunchFilter::wants(const char* symbol) {
  const auto [place, is_new] = kernels_.try_emplace(symbol);
  Seen& kernel = place->second;
  if (is_new) {
    const std::string& pattern = settings_.metrics_kernel;
    kernel.matches = !os::matches(kTalksToOtherRanks, symbol) &&
                     (pattern.empty() || os::matches(pattern, symbol) ||
                      os::matches(pattern, demangled(symbol)));
  }
  const int64_t number = ++kernel.launches, last = settings_.metrics_last;
  return kernel.matches && number >= settings_.metrics_first && (!last || number <= last);
}

bool LaunchFilter::is_worth_a_replay(const char* symbol, const LaunchShape& shape) {
  if (settings_.metrics_first) return true;  // the user chose the launches
  int& replays = replays_[launch_hash(symbol, shape)];
  return replays < kReplaysAShape && ++replays;
}

uint64_t launch_hash(const char* symbol, const LaunchShape& shape) {
  const std::hash<std::string_view> hash;
  return mix(hash(symbol), hash({reinterpret_cast<const char*>(&shape), sizeof shape}));
}

}  // namespace gputime
