#include "nvtx_names.hpp"

#include <map>
#include <mutex>
#include <unordered_set>

#include "os.hpp"
#include "recorder.hpp"

namespace gputime {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<std::string> strings;
  std::map<std::string, RangeDomain> domains;
};

Registry& registry() {
  static Registry* const instance = [] {
    os::on_fork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                [] { registry().mutex.unlock(); });
    return new Registry;
  }();
  return *instance;
}

}  // namespace

std::string to_utf8(const wchar_t* text) {
  std::string bytes;
  for (; text && *text; ++text) {
    const uint32_t point = static_cast<uint32_t>(*text) <= 0x10ffff ? *text : 0xfffd;
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    constexpr uint8_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
    bytes += static_cast<char>(kLeads[following] | point >> (6 * following));
    while (following--) bytes += static_cast<char>(0x80 | (point >> (6 * following) & 0x3f));
  }
  return bytes;
}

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
