#include "thread_watch.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "interpreter_layout.hpp"
#include "proc_files.hpp"

namespace gputime {
namespace {

constexpr long kCallsOnDescriptors[] = {
    SYS_read,   SYS_write,   SYS_pread64,  SYS_pwrite64,        SYS_readv, SYS_writev,
    SYS_preadv, SYS_pwritev, SYS_sendfile, SYS_copy_file_range, SYS_flock};
constexpr long kCallsOnFiles[] = {SYS_fsync,      SYS_fdatasync, SYS_sync,       SYS_syncfs,
                                  SYS_msync,      SYS_openat,    SYS_newfstatat, SYS_statx,
                                  SYS_getdents64, SYS_ftruncate, SYS_fallocate,  SYS_unlinkat,
                                  SYS_renameat2};
constexpr uint64_t kNotableBytes = 64 << 10;
constexpr uint64_t kTickNs = 10'000'000;  // of the times in /proc, and about two samples
constexpr int kStateField = 3, kSystemTimeField = 15;

template <size_t kCount>
bool is_among(const long (&calls)[kCount], long call) {
  return std::find(calls, calls + kCount, call) != calls + kCount;
}

uint64_t number_after(const std::string& text, const std::string& label) {
  const size_t place = text.find(label);
  return place == text.npos ? 0 : std::strtoull(&text[place + label.size()], nullptr, 10);
}

}  // namespace

bool ThreadWatch::is_still_blocked() {
  if (was_running_) return schedule_.clear(), false;
  // This counts the thread's turns on a CPU. A kernel that does not keep it gives zeros.
  std::string schedule = read_proc(pid_, folder_ + "schedstat");
  const bool is_kept = !schedule.empty() && schedule[0] != '0';
  return std::exchange(schedule_, schedule) == schedule && is_kept;
}

ThreadActivity ThreadWatch::look(uint64_t gil) {
  // This is "running", or else the system call, its arguments, the stack pointer and the
  // instruction.
  const std::string call = read_proc(pid_, folder_ + "syscall");
  std::vector<uint64_t> numbers;
  for (const char *next = call.c_str(), *end = nullptr; next != end;) {
    char* after;
    const uint64_t number = std::strtoull(end = next, &after, 0);
    if ((next = after) != end) numbers.push_back(number);
  }
  const bool is_in_a_call = numbers.size() > 3;
  std::string state = call.empty() || !numbers.empty() ? "S" : "R";
  if (state == "S" && !is_in_a_call)
    state = stat_field(read_proc(pid_, folder_ + "stat"), kStateField);

  ThreadActivity found{!state.empty() && state != "Z", state == "R"};
  found.instruction = numbers.empty() ? 0 : numbers.back();
  if (found.is_running) {
    found.status = is_copying_a_file() ? ThreadStatus::kFileIo : ThreadStatus::kRunning;
  } else if (is_in_a_call && numbers[0] == SYS_futex && gil && numbers[1] - gil < kGilBytes) {
    found.status = ThreadStatus::kGil;
  } else if (is_in_a_call ? waits_for_a_file(numbers[0], numbers[1]) : state == "D") {
    found.status = ThreadStatus::kFileIo;
  }
  was_running_ = found.is_running || !found.exists;
  return found;
}

bool ThreadWatch::waits_for_a_file(long call, uint64_t first_argument) const {
  if (!is_among(kCallsOnDescriptors, call)) return is_among(kCallsOnFiles, call);
  const std::string link =
      "/proc/" + std::to_string(pid_) + "/fd/" + std::to_string(first_argument);
  struct stat status;
  return !stat(link.c_str(), &status) && (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode));
}

// A thread that copies to or from the page cache never blocks. It counts as in file I/O if it is
// moving much data, and the kernel has charged it a tick of system time. The tick is used up in
// the thread's own CPU time, so nothing changes while it waits for a free core.
bool ThreadWatch::is_copying_a_file() {
  const std::string io = read_proc(pid_, folder_ + "io");
  const uint64_t bytes =
      number_after(io, "rchar:") + number_after(io, "wchar:") + number_after(io, "\nwrite_bytes:");
  const bool moves_much = bytes - std::exchange(moved_bytes_, bytes) >= kNotableBytes;
  if (!moves_much && system_time_.empty()) return false;
  // Where the kernel keeps no CPU time, this is 0, and the thread is taken to have run.
  const uint64_t kept_ns = number_after(read_proc(pid_, folder_ + "schedstat"), "");
  const uint64_t earlier_ns = std::exchange(cpu_ns_, kept_ns ? kept_ns : cpu_ns_ + kTickNs / 2);
  if (!moves_much && cpu_ns_ != earlier_ns) return system_time_.clear(), false;
  std::string time = stat_field(read_proc(pid_, folder_ + "stat"), kSystemTimeField);
  const std::string earlier = std::exchange(system_time_, time);
  if (earlier != time) copies_until_cpu_ns_ = earlier.empty() ? 0 : cpu_ns_ + kTickNs;
  return cpu_ns_ < copies_until_cpu_ns_;
}

}  // namespace gputime
