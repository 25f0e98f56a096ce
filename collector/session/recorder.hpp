// The recording of one process. It is made on first use and never destroyed, because the program's
// threads may call us during and after exit.
#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "activity/distorted_launches.hpp"
#include "activity/stack_sizes.hpp"
#include "activity/unwanted_launches.hpp"
#include "activity/window_launches.hpp"
#include "host/collective_group.hpp"
#include "host/host_timeline.hpp"
#include "host/open_ranges.hpp"
#include "host/openacc_nesting.hpp"
#include "log/log_writer.hpp"
#include "os/os.hpp"
#include "session/failure_marker.hpp"
#include "session/recording_window.hpp"
#include "session/remote_control.hpp"
#include "stacks/graph_node_stacks.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {

class Recorder;

// Where GPU records come from.
class GpuSource {
 public:
  virtual void flush() = 0;
  virtual void flush_for_exit() = 0;

 protected:
  ~GpuSource() = default;
};

constexpr size_t kMaxRangeDomains = 256;

struct ThreadState {
  ThreadState(Recorder& recorder, BlockPool& pool);

  template <class Event>
  bool emit(const Event& event, std::string_view text = {});

  Recorder& recorder;
  const uint32_t id;
  EventQueue queue;
  std::atomic<bool> ended{false};

  uint32_t call_depth = 0, call_epoch = 0;
  struct Ranges {
    uint32_t depth = 0;
    uint32_t window_depth = 0;  // of the range that keeps the window open; 0 if none does
  };
  std::array<Ranges, kMaxRangeDomains> ranges;
  OpenRanges open_ranges;
  CollectiveGroup collectives;

  bool call_may_run_nothing = false;
  bool call_made_graph_node = false;
  struct Polling {
    uint64_t first_ns = 0, latest_ns = 0, polls = 0;
  } polling;

  uint64_t latest_forward_stack = kNoStack;  // of the autograd node that launched last
  uint32_t operator_depth = 0;
  OpenAccNesting openacc{};
};

class Recorder {
 public:
  // The calling thread's state, or null if nothing can be recorded.
  static ThreadState* this_thread() noexcept {
    ThreadState* const thread = known_thread();
    return thread ? thread : add_this_thread();
  }

  // Makes a recorder with these settings, unless there is one or a launcher has given its own.
  static ThreadState* this_thread_with(const Settings& fallback) noexcept {
    ThreadState* const thread = known_thread();
    return thread ? thread : add_this_thread(&fallback);
  }

  // Returns whether this thread has the memory to run our code at all. If not, the report is told.
  static bool can_enter() noexcept;

  static void count_internal_error() noexcept;

  // Why there is no recorder, if making one has failed.
  static Failure failure() noexcept { return failure_; }

  // Null until something was recorded in this process. A forked child starts again from null.
  static Recorder* existing() noexcept { return instance_.load(std::memory_order_acquire); }

  // False in a child process, even one made by clone(), which skips the fork handlers.
  bool is_in_its_process() const;

  void attach(GpuSource& gpu);

  // These begin and end each recording of `gputime.record()` that has no launcher.
  void begin_log(const Settings& target);
  void end_log();

  // Returns when all finished work is in the log, or after `patience`.
  void flush(std::chrono::nanoseconds patience);

  // Flushes, unless such flushes have recently taken too much of the program's time.
  void flush_within_budget(ThreadState& thread);

  const Settings settings;
  std::atomic<Stacks> stacks{settings.stacks};  // each `gputime attach` chooses anew
  Health health;
  RecordingWindow window{settings, health};
  LogWriter writer{settings, health};
  CorrelationUnwrapper unwrap;
  SeenStacks seen_stacks;
  NameTable names;
  DistortedLaunches distorted;
  UnwantedLaunches unwanted;
  WindowLaunches window_launches{window};
  StackSizes stack_sizes;
  GraphNodeStacks graph_node_stacks;
  std::atomic<const ThreadState*> main_thread{nullptr};

 private:
  enum class Stage { kRunning, kGpuEnded, kEnded };

  explicit Recorder(Settings from);
  static ThreadState* known_thread() noexcept {
    const os::ThreadSlot* const slot = thread_slot_.load(std::memory_order_acquire);
    return slot ? static_cast<ThreadState*>(slot->get()) : nullptr;
  }
  static bool install_hooks() noexcept;
  static void create(const Settings* fallback) noexcept;
  static void give_up(Failure failure, int error = 0) noexcept;
  static ThreadState* add_this_thread(const Settings* fallback = nullptr) noexcept;
  static void end_this_thread(void* state);
  static void reach_at_exit(Stage stage);

  void run();
  void step(bool flush, Stage stage);
  void close_log();
  void drain_threads();
  void commit(bool ended);

  static inline std::atomic<Recorder*> instance_{nullptr};
  static inline std::atomic<bool> creation_failed_{false};
  static inline std::atomic<Failure> failure_{Failure::kNoMemory};
  static inline std::atomic<const os::ThreadSlot*> thread_slot_{nullptr};

  const uint32_t pid_;
  BlockPool pool_;
  std::atomic<GpuSource*> gpu_{nullptr};
  bool watches_exit_ = false;

  std::mutex mutex_;
  std::condition_variable requested_, flushed_;
  uint64_t requests_ = 0, flushes_ = 0;
  Stage stage_ = Stage::kRunning;
  bool log_ends_ = false;
  std::vector<std::unique_ptr<ThreadState>> new_threads_;

  std::atomic<int64_t> next_budgeted_flush_ns_{0}, flushed_for_ns_{0};

  // Only the background thread uses these.
  std::vector<std::unique_ptr<ThreadState>> threads_;
  RemoteControl remote_{settings, window};
  Chunk chunk_;
  LogPosition position_;  // of `chunk_`; it changes only while that is empty
  WindowHistory windows_{window};
  FrameTable frames_{chunk_, position_, seen_stacks};
  HostTimeline timeline_{chunk_, health, unwrap, windows_, frames_, names};
  bool changed_ = true;
  uint64_t committed_ns_ = 0;
};

template <class Event>
bool ThreadState::emit(const Event& event, std::string_view text) {
  if (queue.push(event, text)) return true;
  recorder.health.count(Count::kDroppedHostEvents);
  return false;
}

// Runs `body`, which a C library has called and which therefore must not throw.
template <class Body>
void guarded(Body body) noexcept {
  try {
    body();
  } catch (const std::exception&) {
    Recorder::count_internal_error();
  }
}

}  // namespace gputime
