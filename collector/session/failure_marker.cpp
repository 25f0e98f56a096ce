#include "session/failure_marker.hpp"

#include <atomic>
#include <cstdio>

#include "os/os.hpp"
#include "session/settings.hpp"

namespace gputime {
namespace {

constexpr size_t kPathBytes = 4096;
// These names are part of the format; profile/unrecorded.py reads them.
constexpr const char* kFailureNames[] = {"no_memory", "no_threads", "no_log", "starved"};

struct Launcher {
  Launcher() noexcept {
    char ticket[128];
    copy_setting("PROFILE", profile, sizeof profile);
    copy_setting("LAUNCHER", id, sizeof id);
    copy_setting("FILE_SERVICE", ticket, sizeof ticket);
    os::use_file_service(profile, ticket);
  }
  char profile[kPathBytes], id[64];
};

const Launcher& launcher() noexcept {
  static const Launcher found;
  return found;
}

}  // namespace

bool find_launcher() noexcept { return *launcher().profile; }

void leave_failure_marker(Failure failure, int error) noexcept {
  static std::atomic<uint32_t> marked_pids[std::size(kFailureNames)];
  const auto kind = static_cast<size_t>(failure);
  const uint32_t pid = os::process_id();
  if (!find_launcher() || marked_pids[kind].exchange(pid) == pid) return;
  char path[kPathBytes + 256];
  std::snprintf(path, sizeof path, "%s/unrecorded-%s-%u-%s-%d", launcher().profile, launcher().id,
                pid, kFailureNames[kind], error);
  os::create_file(path);
}

}  // namespace gputime
