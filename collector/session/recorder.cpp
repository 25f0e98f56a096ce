#include "session/recorder.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "log/process_folder.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kDrainPeriod = 20ms;
constexpr auto kFlushPeriod = 100ms;
constexpr auto kExitPatience = 5s;
constexpr auto kSynchronisationPatience = 200ms;
constexpr uint64_t kHeartbeatNs = 1'000'000'000;

// A child process may be a pool worker, which ends through _exit() with no last flush. So we also
// flush when it synchronises, for at most 1/kBudgetShare of its time after an initial allowance.
// The main process seldom ends that way, and gets only a small allowance that is never renewed.
constexpr int64_t kBudgetShare = 1000;
constexpr int64_t kProgramAllowanceNs = 2'000'000, kChildAllowanceNs = 100'000'000;

// Read once: a forked child must not depend on an environment that the program has since edited.
const Settings& launcher_settings() {
  static const Settings* const settings = new Settings(Settings::from_environment());
  return *settings;
}

std::mutex creation_mutex;

class ErrnoKept {
 public:
  ~ErrnoKept() { errno = before_; }

 private:
  const int before_ = errno;
};

}  // namespace

ThreadState::ThreadState(Recorder& recorder, BlockPool& pool)
    : recorder(recorder), id(os::thread_id()), queue(pool) {}

Recorder::Recorder(Settings from) : settings(std::move(from)), pid_(os::process_id()) {
  if (remote_.obey()) remote_.acknowledge(writer.folder());
}

void Recorder::create(const Settings* fallback) noexcept {
  std::unique_ptr<Recorder> recorder;
  try {
    const Settings& settings = find_launcher() ? launcher_settings() : *fallback;
    os::start_file_thread();
    recorder.reset(new Recorder(settings));
    recorder->writer.start();
    os::start_thread("gputime-flush", [started = recorder.get()] { started->run(); });
    instance_ = recorder.release();
    return;
  } catch (const NoProcessFolder& failure) {
    give_up(Failure::kNoLog, failure.error);
  } catch (const std::system_error& failure) {
    give_up(Failure::kNoThreads, failure.code().value());
  } catch (const std::exception&) {
    give_up(Failure::kNoMemory);
  }
  // The program is short of something, so it gets back the threads and memory that we took.
  if (recorder) recorder->writer.stop();
  os::stop_file_thread();
}

void Recorder::give_up(Failure failure, int error) noexcept {
  failure_ = failure;
  creation_failed_ = true;
  leave_failure_marker(failure, error);
}

bool Recorder::can_enter() noexcept {
  if (os::prepare_thread()) return true;
  existing() ? count_internal_error() : give_up(Failure::kNoMemory);
  return false;
}

void Recorder::count_internal_error() noexcept {
  if (Recorder* const recorder = existing()) recorder->health.count(Count::kInternalErrors);
  leave_failure_marker(Failure::kStarved);  // there may never be memory to write the count
}

bool Recorder::is_in_its_process() const { return existing() == this && pid_ == os::process_id(); }

bool Recorder::install_hooks() noexcept {
  static std::once_flag once;
  std::call_once(once, [] {
    static const os::ThreadSlot slot(end_this_thread);
    try {
      os::at_exit([] { reach_at_exit(Stage::kEnded); });
      // The child has none of our threads, and locks that they held stay held. So it abandons the
      // parent's recorder untouched, and makes its own if it ever has something to record.
      os::on_fork([] { creation_mutex.lock(); }, [] { creation_mutex.unlock(); },
                  [] {
                    creation_mutex.unlock();
                    instance_ = nullptr;
                    creation_failed_ = false;
                    if (slot.exists()) slot.set(nullptr);
                  });
    } catch (const std::bad_alloc&) {
      return;
    }
    if (slot.exists()) thread_slot_ = &slot;
  });
  return thread_slot_;
}

ThreadState* Recorder::add_this_thread(const Settings* fallback) noexcept {
  // Each attempt costs time and leaves a folder, so only `gputime.record()` may try again.
  const auto may_create = [&] { return fallback || (!creation_failed_ && find_launcher()); };
  if (!instance_ && !may_create()) return nullptr;
  const ErrnoKept programs_errno;
  if (!can_enter()) return nullptr;
  if (!install_hooks()) return give_up(Failure::kNoMemory), nullptr;
  {
    const std::lock_guard lock(creation_mutex);
    if (!instance_ && may_create()) create(fallback);
  }
  if (!instance_) return nullptr;
  guarded([&] {
    Recorder& recorder = *instance_;
    auto state = std::make_unique<ThreadState>(recorder, recorder.pool_);
    state->emit(Labelled{os::now_ns(), state->id, "os_thread"}, os::thread_name());
    const std::lock_guard lock(recorder.mutex_);
    ThreadState* const added = recorder.new_threads_.emplace_back(std::move(state)).get();
    if (added->id == os::process_id()) recorder.main_thread = added;
    if (thread_slot_.load()->set(added)) return;
    end_this_thread(added);
    count_internal_error();
  });
  return known_thread();
}

void Recorder::end_this_thread(void* state) {
  const ThreadState* ending = static_cast<ThreadState*>(state);
  ending->recorder.main_thread.compare_exchange_strong(ending, nullptr);
  static_cast<ThreadState*>(state)->ended.store(true, std::memory_order_release);
}

void Recorder::attach(GpuSource& gpu) {
  gpu_ = &gpu;
  // Exit handlers run in reverse order, so this one runs while CUPTI and the driver still work.
  if (!std::exchange(watches_exit_, true)) os::at_exit([] { reach_at_exit(Stage::kGpuEnded); });
}

void Recorder::begin_log(const Settings& target) {
  flush(kExitPatience);  // what came between two recordings belongs to neither
  health.clear_counts();
  writer.redirect(target);
}

void Recorder::end_log() {
  {
    const std::lock_guard lock(mutex_);
    log_ends_ = true;
  }
  flush(std::chrono::hours(1));  // CUPTI is detached next, so the last flush must be over
}

void Recorder::reach_at_exit(Stage stage) {
  Recorder* const recorder = existing();
  if (!recorder || !recorder->is_in_its_process()) return;
  {
    const std::lock_guard lock(recorder->mutex_);
    if (recorder->stage_ >= stage) return;
    recorder->stage_ = stage;
  }
  recorder->flush(kExitPatience);
}

void Recorder::flush(std::chrono::nanoseconds patience) {
  const Deadline deadline = Clock::now() + patience;
  {
    std::unique_lock lock(mutex_);
    if (flushes_ == kNull64) return;
    const uint64_t request = ++requests_;
    requested_.notify_one();
    flushed_.wait_until(lock, deadline, [&] { return flushes_ >= request; });
  }
  writer.wait_until_written(deadline);
}

void Recorder::flush_within_budget(ThreadState& thread) {
  const int64_t start_ns = os::now_ns();
  const int64_t due_ns = next_budgeted_flush_ns_.load(std::memory_order_relaxed);
  if (start_ns < due_ns || settings.in_process) return;
  flush(kSynchronisationPatience);
  const int64_t end_ns = os::now_ns();
  thread.emit(ProfilerWorked{uint64_t(start_ns), uint64_t(end_ns)});

  if (os::parent_process_id() == settings.launcher_pid) {
    if ((flushed_for_ns_ += end_ns - start_ns) > kProgramAllowanceNs)
      next_budgeted_flush_ns_ = INT64_MAX;
    return;
  }
  const int64_t earliest_ns = end_ns - kChildAllowanceNs * kBudgetShare;
  const int64_t from_ns = due_ns ? std::max(due_ns, earliest_ns) : earliest_ns;
  next_budgeted_flush_ns_ = from_ns + (end_ns - start_ns) * kBudgetShare;
}

void Recorder::run() {
  auto next_flush = Clock::now();
  for (Stage stage = Stage::kRunning; stage != Stage::kEnded;) {
    std::unique_lock lock(mutex_);
    const bool asked =
        requested_.wait_for(lock, kDrainPeriod, [&] { return requests_ > flushes_; });
    const uint64_t request = requests_;
    stage = stage_;
    const bool log_ends = std::exchange(log_ends_, false);
    lock.unlock();

    const bool flush = asked || stage != Stage::kRunning || Clock::now() >= next_flush;
    if (flush) next_flush = Clock::now() + kFlushPeriod;
    guarded([&] { log_ends ? close_log() : step(flush, stage); });

    lock.lock();
    flushes_ = stage == Stage::kEnded ? kNull64 : request;
    flushed_.notify_all();
  }
}

void Recorder::step(bool flush, Stage stage) {
  const bool commanded = flush && stage == Stage::kRunning && remote_.obey();
  if (stage == Stage::kRunning) {
    if (writer.profile_is_full()) window.close_for_good();
    window.follow_clock();
    if (GpuSource* gpu = gpu_; gpu && flush) gpu->flush();
  } else if (GpuSource* gpu = gpu_.exchange(nullptr)) {
    window.drive(nullptr);
    gpu->flush_for_exit();
  }
  if (!chunk_.records()) position_ = writer.position(position_.chunk);
  drain_threads();
  if (!flush) return;

  names.write_due(chunk_, position_);
  changed_ |= windows_.has_unwritten();
  const bool ended = stage == Stage::kEnded;
  if (commanded || changed_ || chunk_.records() || os::now_ns() - committed_ns_ >= kHeartbeatNs)
    commit(false);
  if (ended) commit(true);  // separate, so that it can count the loss of the chunk before it
  if (commanded) {
    writer.wait_until_written(Clock::now() + kSynchronisationPatience);
    remote_.acknowledge(writer.folder());
  }
}

void Recorder::close_log() {
  step(true, Stage::kEnded);
  frames_.clear();
  writer.wait_until_written(Clock::now() + kExitPatience);
  writer.redirect(settings);
}

void Recorder::drain_threads() {
  // Read first: only a call that is still open after the drain can have outlasted this window.
  const Time closed_ns = windows_.latest_close();
  {
    const std::lock_guard lock(mutex_);
    threads_.reserve(threads_.size() + new_threads_.size());
    for (auto& thread : new_threads_) threads_.push_back(std::move(thread));
    new_threads_.clear();
  }
  for (auto& thread : threads_) {
    if (!thread) continue;  // the last drain ran out of memory before it could remove this
    const bool ended = thread->ended.load(std::memory_order_acquire);
    thread->queue.drain([&, id = thread->id](const EventHead& head, const char* bytes) {
      timeline_.take(id, head, bytes);
      changed_ = true;
      if (chunk_.full()) commit(false);
    });
    if (ended) {
      timeline_.end_thread(thread->id, window.epoch());
      thread.reset();
    }
  }
  threads_.erase(std::remove(threads_.begin(), threads_.end(), nullptr), threads_.end());
  timeline_.cut_calls_at_close(closed_ns);
  windows_.forget_closed_before(closed_ns);
}

void Recorder::commit(bool ended) {
  if (ended) writer.wait_until_written(Clock::now() + kExitPatience);
  const RecordingWindow::Changes windows = windows_.take_unwritten();
  Chunk backup;
  for (const WindowSpan& closed : windows.closed) chunk_.add(closed), backup.add(closed);
  const uint64_t finished_records = chunk_.records();
  committed_ns_ = os::now_ns();
  changed_ = false;

  names.write_due(chunk_, position_);
  timeline_.write_open(windows.epoch, ended);
  if (RecordingWindow::is_open(windows.epoch) && windows.opened_ns != Time{}) {
    chunk_.add(WindowSpan{windows.opened_ns, Time{}});
  }
  health.write(chunk_);
  chunk_.add(Status{Time(committed_ns_), ended});

  SealedChunk sealed = chunk_.seal();
  sealed.records = finished_records;  // the rest is repeated, so it does not count as a loss
  if (backup.records()) sealed.backup = backup.seal().bytes;
  writer.submit(std::move(sealed));
  position_ = writer.position(position_.chunk + 1);
}

}  // namespace gputime
