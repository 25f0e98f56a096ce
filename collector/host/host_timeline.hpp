// Pairs the starts and ends that threads report into calls and ranges. Doing so on the background
// thread keeps the launch path short, and tells us at any moment what each thread is inside.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "host/correlation.hpp"
#include "host/event_queue.hpp"
#include "host/events.hpp"
#include "log/chunk.hpp"
#include "log/name_table.hpp"
#include "session/health.hpp"
#include "session/window_history.hpp"
#include "stacks/frame_table.hpp"

namespace gputime {

class HostTimeline {
 public:
  HostTimeline(Chunk& chunk, Health& health, CorrelationUnwrapper& unwrap, WindowHistory& windows,
               FrameTable& frames, NameTable& names)
      : chunk_(chunk),
        health_(health),
        unwrap_(unwrap),
        windows_(windows),
        frames_(frames),
        names_(names) {}

  void take(uint32_t thread, const EventHead& head, const char* bytes);
  void end_thread(uint32_t thread, uint32_t epoch);

  // Ends the calls that were in progress when their window closed, if it closed by `closed_by_ns`.
  // All that the threads reported before that time must have been taken.
  void cut_calls_at_close(Time closed_by_ns);

  // Adds what has begun and not ended, with no end time. If the log ends while the window is
  // closed, ranges end with the last window instead.
  void write_open(uint32_t epoch, bool log_ends);

 private:
  struct OpenRange {
    RangeEdge start;
    uint32_t thread;
    std::string name;
  };

  // Keeps its slots, so that pushing a range allocates nothing.
  struct RangeStack {
    std::vector<OpenRange> slots;
    size_t size = 0;
  };

  struct Thread {
    uint32_t id = 0;
    std::vector<CallEntered> calls;
    std::vector<RangeStack> ranges;  // by domain
  };

  template <class Event>
  void dispatch(Thread& thread, const EventHead& head, const char* bytes);

  void on(Thread& thread, const CallEntered& event, std::string_view);
  void on(Thread& thread, const CallReturned& event, std::string_view);
  void on(Thread& thread, const LaunchFailed& event, std::string_view symbol);
  void on(Thread& thread, const RangePushed& event, std::string_view name);
  void on(Thread& thread, const RangePopped& event, std::string_view);
  void on(Thread& thread, const RangeStarted& event, std::string_view name);
  void on(Thread& thread, const RangeEnded& event, std::string_view);
  void on(Thread& thread, const Marked& event, std::string_view name);
  void on(Thread& thread, const Labelled& event, std::string_view name);
  void on(Thread& thread, const ProfilerWorked& event, std::string_view);
  void on(Thread& thread, const FrameSeen& event, std::string_view text);
  void on(Thread& thread, const SubmoduleSeen& event, std::string_view text);
  void on(Thread& thread, const GeneratedLineSeen& event, std::string_view text);
  void on(Thread& thread, const TensorSeen& event, std::string_view);
  void on(Thread& thread, const CollectiveCalled& event, std::string_view name);
  void on(Thread& thread, const OpenAccEnded& event, std::string_view subject);
  void on(Thread& thread, const MetricRead& event, std::string_view label);
  void on(Thread& thread, const PcSampled& event, std::string_view label);

  void drop_calls_from(Thread& thread, uint32_t depth);
  bool write_cut_call(uint32_t thread, const CallEntered& entered, Time closed_by_ns);
  Time clipped_to_window(Time start_ns, Time end_ns);
  Call call_record(uint32_t thread, const CallEntered& entered);
  void write_range(const OpenRange& range, RangeKind kind, Time end_ns, uint32_t end_epoch);
  void write_open_ranges(const Thread& thread, Time end_ns, uint32_t epoch);

  Chunk& chunk_;
  Health& health_;
  CorrelationUnwrapper& unwrap_;
  WindowHistory& windows_;
  FrameTable& frames_;
  NameTable& names_;
  std::map<uint32_t, Thread> threads_;
  Thread* latest_ = nullptr;
  std::unordered_map<uint64_t, OpenRange> started_;
  std::map<uint64_t, RangeEdge> ended_first_;  // ends that were drained before their start
};

}  // namespace gputime
