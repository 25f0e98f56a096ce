#include "log/process_folder.hpp"

#include <cctype>
#include <cerrno>
#include <cstdio>

#include "os/os.hpp"

namespace gputime {
namespace {

constexpr size_t kLauncherDigits = 5;
constexpr int kTries = 64;

std::string plain_host_name() {
  std::string host = os::host_name();
  for (char& letter : host) {
    if (!std::isalnum(static_cast<unsigned char>(letter)) && letter != '-') letter = '_';
  }
  return host;
}

std::string nonce(const std::string& launcher, int tries) {
  // Not std::random_device, which may open a file. The clock is enough, since a clash is retried.
  const uint64_t scrambled = (os::unix_ns() + tries) * 0x9e3779b97f4a7c15;
  char digits[9];
  std::snprintf(digits, sizeof digits, "%08x", static_cast<unsigned>(scrambled >> 32));
  const std::string prefix = launcher.substr(0, kLauncherDigits);
  const bool is_hexadecimal = prefix.find_first_not_of("0123456789abcdef") == prefix.npos;
  return is_hexadecimal ? prefix + (digits + prefix.size()) : digits;
}

}  // namespace

std::string make_process_folder(const Settings& settings) {
  const std::string stem =
      settings.profile + '/' + plain_host_name() + '-' + std::to_string(os::process_id()) + '-';
  // The name may be taken, because exec keeps the pid and containers repeat it. If all tries fail,
  // a wholly random name only means that the launcher leaves this log unconverted.
  for (int tries = 0;; ++tries) {
    std::string path = stem + nonce(tries < kTries ? settings.launcher : "", tries);
    const int error = os::make_folder(path);
    if (!error) return path;
    if (error != EEXIST || tries >= kTries) throw NoProcessFolder(error);
  }
}

}  // namespace gputime
