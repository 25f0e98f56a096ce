#include "sampled_process.hpp"

#include <elf.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace gputime {
namespace {

// The kernel adds to a process's CPU time only every few milliseconds, so one round proves nothing.
constexpr int kIdleRounds = 20;
// After half a second of that, noticing a little later that it works again hardly changes its
// shares.
constexpr int kLongIdleRounds = 100, kRoundsBetweenChecks = 4;
constexpr uint64_t kFirstSearchPauseNs = 4'000'000, kLongestSearchPauseNs = 5'000'000'000;
constexpr size_t kMostNativeThreads = 32;

uint64_t address_of_random_bytes(pid_t pid) {
  const std::string entries = read_proc(pid, "auxv");
  for (size_t place = 0; place + sizeof(Elf64_auxv_t) <= entries.size();
       place += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t entry;
    std::memcpy(&entry, &entries[place], sizeof entry);
    if (entry.a_type == AT_RANDOM) return entry.a_un.a_val;
  }
  return 0;
}

}  // namespace

SampledProcess::SampledProcess(pid_t pid, bool wants_native, SampleLog& log)
    : writer(pid, log), pid_(pid), wants_native_(wants_native), log_(log) {
  has_clock_ = !clock_getcpuclockid(pid, &clock_);
}

bool SampledProcess::sample(uint64_t now_ns) {
  writer.begin_round(now_ns);
  if (has_been_idle()) return writer.repeat_all(), true;
  if (!notice_exec()) return false;
  if (!python_ && now_ns >= next_search_ns_) look_for_python(now_ns);
  if (python_) {
    sample_python(now_ns);
  } else if (wants_native_) {
    sample_native(now_ns);
  }
  // A process that is being killed loses its threads before it ends. They keep their last stacks.
  if (!notice_exec()) return false;
  writer.end_round();
  for (auto each = threads_.begin(); each != threads_.end();) {
    each = each->second.seen_ns == now_ns ? std::next(each) : threads_.erase(each);
  }
  return true;
}

bool SampledProcess::has_been_idle() {
  if (idle_rounds_ >= kLongIdleRounds && ++idle_rounds_ % kRoundsBetweenChecks) return true;
  timespec used{};
  if (!has_clock_ || clock_gettime(clock_, &used)) return false;
  const uint64_t ns = used.tv_sec * uint64_t{1'000'000'000} + used.tv_nsec;
  idle_rounds_ = std::exchange(cpu_ns_, ns) == ns ? std::min(idle_rounds_ + 1, kLongIdleRounds) : 0;
  return idle_rounds_ >= kIdleRounds;
}

// Starts afresh if the process runs a new program. Returns false if it can no longer be read.
bool SampledProcess::notice_exec() {
  Birthmark now{birthmark_.address};
  const int error = read_remote(pid_, now.address, now.bytes.data(), now.bytes.size());
  if (error && error != EFAULT) {
    if (error != ESRCH) log_.note("forbidden", std::strerror(error));
    return false;
  }
  if (!error && now.bytes == birthmark_.bytes) return true;
  birthmark_.address = address_of_random_bytes(pid_);
  read_remote(pid_, birthmark_.address, birthmark_.bytes.data(), birthmark_.bytes.size());
  python_.reset(), threads_.clear(), confirmed_.clear(), writer.introduce_again();
  code_map_ = CodeMap(pid_);
  next_search_ns_ = 0, search_pause_ns_ = kFirstSearchPauseNs;
  return true;
}

void SampledProcess::look_for_python(uint64_t now_ns) {
  const FoundInterpreter found = find_interpreter(pid_);
  if (!found.unknown_release.empty()) log_.note("unknown_python", found.unknown_release);
  python_ = found.known;
  next_search_ns_ = now_ns + search_pause_ns_;
  search_pause_ns_ = std::min(2 * search_pause_ns_, kLongestSearchPauseNs);
}

void SampledProcess::sample_python(uint64_t now_ns) {
  lists_.renew();
  for (const PythonThread& each : python_threads(*python_, lists_)) {
    if (each.id <= 0) continue;
    const bool is_repeated = threads_.count(each.id) && threads_.at(each.id).seen_ns == now_ns;
    Thread& thread = thread_with(each.id, now_ns);
    if (!is_repeated && thread.watch.is_still_blocked()) {
      writer.repeat(each.id);
      continue;
    }
    const ThreadActivity activity = thread.watch.look(each.gil);
    if (!activity.exists) continue;
    const auto frames =
        thread.walker.stack_of(*python_, each.state, activity.is_running, confirmed_);
    const ThreadStatus status =
        each.is_collecting ? ThreadStatus::kGarbageCollection : activity.status;
    if (!frames.empty()) writer.add(each.id, frames, status, each.holds_gil);
  }
}

void SampledProcess::sample_native(uint64_t now_ns) {
  std::vector<pid_t> ids = thread_ids(pid_);
  ids.resize(std::min(ids.size(), kMostNativeThreads));
  for (const pid_t id : ids) {
    Thread& thread = thread_with(id, now_ns);
    if (!thread.native) {
      thread.native = std::make_unique<NativeSampler>(id);
      const int error = thread.native->error();
      if (error && error != ESRCH) log_.note("no_native", std::strerror(error));
    }
    if (thread.watch.is_still_blocked()) {
      writer.repeat(id);
      continue;
    }
    const ThreadActivity activity = thread.watch.look(0);
    const std::vector<uint64_t>& running_at = thread.native->latest();
    const auto frames =
        code_map_.frames_at(activity.is_running ? running_at : std::vector{activity.instruction});
    if (activity.exists) writer.add(id, frames, activity.status, false);
  }
}

SampledProcess::Thread& SampledProcess::thread_with(pid_t id, uint64_t now_ns) {
  Thread& thread = threads_.try_emplace(id, pid_, id).first->second;
  thread.seen_ns = now_ns;
  return thread;
}

}  // namespace gputime
