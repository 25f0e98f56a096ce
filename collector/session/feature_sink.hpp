// The part of the recorder that a feature may use. It is safe to call from any thread.
#pragma once

#include <string>
#include <string_view>

#include "os/os.hpp"
#include "session/recorder.hpp"

namespace gputime {

class FeatureSink {
 public:
  FeatureSink(Recorder& recorder, void (*stop_features)())
      : recorder_(recorder), stop_features_(stop_features) {}

  // Queues one of the events of host/events.hpp for the log.
  template <class Event>
  void emit(const Event& event, std::string_view text = {}) const {
    if (ThreadState* const thread = Recorder::this_thread()) thread->emit(event, text);
  }

  void note(Note what, const std::string& value) const { recorder_.health.note(what, value); }
  void count(Count what, uint64_t amount = 1) const { recorder_.health.count(what, amount); }

  bool is_recording() const { return RecordingWindow::is_open(recorder_.window.epoch()); }
  bool was_recording_since(uint64_t time_ns) const {
    return recorder_.window.was_open_since(time_ns);
  }

  // The 64-bit id that the log uses for one of CUPTI's 32-bit correlation ids.
  uint64_t correlation(uint32_t cupti_id) const { return recorder_.unwrap(cupti_id); }
  void mark_distorted(uint64_t correlation) const { recorder_.distorted.add(correlation); }

  // Says that the call that this thread is entering may rightly leave no record of GPU work.
  void excuse_current_call() const {
    if (ThreadState* const thread = Recorder::this_thread()) thread->call_may_run_nothing = true;
  }

  // Says that the call that this thread is inside has added a node to a graph.
  void note_new_graph_node() const {
    if (ThreadState* const thread = Recorder::this_thread()) thread->call_made_graph_node = true;
  }

  UnwantedLaunches& unwanted_launches() const { return recorder_.unwanted; }
  StackSizes& stack_sizes() const { return recorder_.stack_sizes; }
  GraphNodeStacks& graph_node_stacks() const { return recorder_.graph_node_stacks; }

  // Exit handlers run in the reverse order of their registration. A feature calls this after it has
  // initialised a library, so that `stop` runs before that library's own exit handlers.
  void stop_first_at_exit() const { os::at_exit(stop_features_); }

 private:
  Recorder& recorder_;
  void (*const stop_features_)();
};

}  // namespace gputime
