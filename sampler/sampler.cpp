#include "sampler.hpp"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include "os/os.hpp"
#include "sampled_process.hpp"

namespace gputime {
namespace {

constexpr uint64_t kPeriodNs = 5'000'000, kFlushPeriodNs = 200'000'000;
constexpr uint64_t kLeastPeriodPerWork =
    5;  // a large job is sampled less often, with a fifth of a core

uint64_t own_cpu_ns() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * uint64_t{1'000'000'000} + used.tv_nsec;
}

Settings settings_for(const SamplerRequest& request) {
  Settings settings;
  settings.launcher = request.launcher;
  settings.launched_ns = os::now_ns();
  settings.origin_ns = request.origin_unix_ns + settings.launched_ns - os::unix_ns();
  return settings;
}

}  // namespace

class Sampler {
 public:
  explicit Sampler(const SamplerRequest& request)
      : wants_native_(request.wants_native),
        start_ns_(os::now_ns() + request.delay_ns),
        duration_ns_(request.duration_ns ? request.duration_ns : INT64_MAX),
        every_ns_(request.every_ns),
        window_end_ns_(start_ns_ + duration_ns_),
        log_(request.folder, settings_for(request), request.most_bytes),
        thread_(&Sampler::run, this) {}

  ~Sampler() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    lock.unlock();
    stopped_.notify_one();
    thread_.join();
  }

  void set_processes(std::set<pid_t> pids) {
    const std::lock_guard lock(mutex_);
    wanted_ = std::move(pids), has_changed_ = true;
  }

 private:
  void run() {
    sigset_t all;  // signals are for the launcher's main thread, which passes them on
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      sample_until_stopped();
    } catch (const std::exception&) {  // out of memory; the log then has no end marker
    }
  }

  void sample_until_stopped() {
    // An uneven period cannot fall into step with the program's own.
    std::minstd_rand random;
    std::uniform_real_distribution<> unevenness(0.7, 1.3);
    uint64_t next_flush_ns = start_ns_, mean_work_ns = 0;
    for (uint64_t next_ns = start_ns_; wait_until(next_ns);) {
      const uint64_t now_ns = os::now_ns(), cpu_ns = own_cpu_ns();
      if (now_ns >= window_end_ns_) {
        if (!every_ns_) break;
        if (!flush(now_ns, true, false)) return;
        window_end_ns_ += every_ns_ * (1 + (now_ns - window_end_ns_) / every_ns_);
        next_ns = window_end_ns_ - duration_ns_;
        continue;
      }
      sample_all(now_ns);
      mean_work_ns = (7 * mean_work_ns + own_cpu_ns() - cpu_ns) / 8;
      next_ns =
          now_ns + unevenness(random) * std::max(kPeriodNs, kLeastPeriodPerWork * mean_work_ns);
      if (now_ns < next_flush_ns) continue;
      next_flush_ns = now_ns + kFlushPeriodNs;
      if (!flush(next_ns, false, false)) return;
    }
    flush(os::now_ns(), true, true);
  }

  bool wait_until(uint64_t time_ns) {
    std::unique_lock lock(mutex_);
    const std::chrono::steady_clock::time_point time{std::chrono::nanoseconds(time_ns)};
    return !stopped_.wait_until(lock, time, [&] { return is_stopped_; });
  }

  void sample_all(uint64_t now_ns) {
    std::unique_lock lock(mutex_);
    const std::optional wanted =
        std::exchange(has_changed_, false) ? std::optional(wanted_) : std::nullopt;
    lock.unlock();
    for (const pid_t pid : wanted ? *wanted : std::set<pid_t>{}) {
      if (!processes_.count(pid))
        processes_[pid] = std::make_unique<SampledProcess>(pid, wants_native_, log_);
    }
    // A process that has ended keeps its empty entry, and is never read again: its pid may be
    // reused.
    for (auto each = processes_.begin(); each != processes_.end();) {
      auto& [pid, process] = *each;
      const bool is_wanted = !wanted || wanted->count(pid);
      if (process && !(is_wanted && process->sample(now_ns))) {
        process->writer.write_due(now_ns, true);
        process.reset();
      }
      each = is_wanted ? std::next(each) : processes_.erase(each);
    }
  }

  bool flush(uint64_t now_ns, bool pauses, bool is_last) {
    const uint64_t end_ns = std::min(now_ns, window_end_ns_);  // this thread can wake late
    for (auto& [_, process] : processes_) {
      if (process) process->writer.write_due(end_ns, pauses);
    }
    return log_.flush(is_last);
  }

  const bool wants_native_;
  const uint64_t start_ns_, duration_ns_, every_ns_;
  uint64_t window_end_ns_;  // of the open recording window, or else of the next one
  SampleLog log_;
  std::map<pid_t, std::unique_ptr<SampledProcess>> processes_;

  std::mutex mutex_;  // guards the next three
  std::set<pid_t> wanted_;
  bool has_changed_ = false, is_stopped_ = false;
  std::condition_variable stopped_;
  std::thread thread_;
};

}  // namespace gputime

gputime::Sampler* gputime_start_sampling(const SamplerRequest* request) try {
  return new gputime::Sampler(*request);
} catch (const std::exception&) {
  return nullptr;
}

void gputime_sample_processes(gputime::Sampler* sampler, const int* pids, int count) try {
  sampler->set_processes({pids, pids + count});
} catch (const std::exception&) {  // the next call brings the same processes
}

void gputime_stop_sampling(gputime::Sampler* sampler) { delete sampler; }
