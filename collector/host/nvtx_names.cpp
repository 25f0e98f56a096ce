#include "host/nvtx_names.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "os/os.hpp"
#include "session/recorder.hpp"

namespace gputime {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<std::string> strings;
  std::map<std::string, RangeDomain> domains;
};

Registry& registry() {
  static Registry* const instance = [] {
    // Made first, because handlers that a retry registered again would lock twice.
    auto made = std::make_unique<Registry>();
    os::on_fork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                [] { registry().mutex.unlock(); });
    return made.release();
  }();
  return *instance;
}

}  // namespace

const std::string* register_string(std::string_view text) {
  const std::lock_guard lock(registry().mutex);
  return &*registry().strings.emplace(text).first;
}

const RangeDomain* domain_named(std::string_view name) {
  if (name.empty()) return &default_domain();
  const std::lock_guard lock(registry().mutex);
  auto& domains = registry().domains;
  std::string key(name);
  if (domains.size() >= kMaxRangeDomains - 2 && !domains.count(key)) key = "other domains";
  const auto index = static_cast<uint32_t>(domains.size() + 1);
  return &domains.try_emplace(key, RangeDomain{index, key}).first->second;
}

}  // namespace gputime
