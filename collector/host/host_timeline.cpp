#include "host/host_timeline.hpp"

#include <algorithm>

#include "host/nvtx_names.hpp"
#include "os/os.hpp"
#include "session/recording_window.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

// A program that never ends its ranges must not make us grow without limit.
constexpr size_t kMaxOpenRanges = 16384;

constexpr Time kAnyTime{kNull64};

}  // namespace

void HostTimeline::take(uint32_t id, const EventHead& head, const char* bytes) {
  if (!latest_ || latest_->id != id) latest_ = &threads_[id];
  Thread& thread = *latest_;
  if (head.after_loss) thread = {};  // an end would now be paired with the wrong start
  thread.id = id;

  switch (head.type) {
    case CallEntered::kType:
      return dispatch<CallEntered>(thread, head, bytes);
    case CallReturned::kType:
      return dispatch<CallReturned>(thread, head, bytes);
    case LaunchFailed::kType:
      return dispatch<LaunchFailed>(thread, head, bytes);
    case RangePushed::kType:
      return dispatch<RangePushed>(thread, head, bytes);
    case RangePopped::kType:
      return dispatch<RangePopped>(thread, head, bytes);
    case RangeStarted::kType:
      return dispatch<RangeStarted>(thread, head, bytes);
    case RangeEnded::kType:
      return dispatch<RangeEnded>(thread, head, bytes);
    case Marked::kType:
      return dispatch<Marked>(thread, head, bytes);
    case Labelled::kType:
      return dispatch<Labelled>(thread, head, bytes);
    case FrameSeen::kType:
      return dispatch<FrameSeen>(thread, head, bytes);
    case OpenAccEnded::kType:
      return dispatch<OpenAccEnded>(thread, head, bytes);
    case MetricRead::kType:
      return dispatch<MetricRead>(thread, head, bytes);
    case SubmoduleSeen::kType:
      return dispatch<SubmoduleSeen>(thread, head, bytes);
    case GeneratedLineSeen::kType:
      return dispatch<GeneratedLineSeen>(thread, head, bytes);
    case TensorSeen::kType:
      return dispatch<TensorSeen>(thread, head, bytes);
    case CollectiveCalled::kType:
      return dispatch<CollectiveCalled>(thread, head, bytes);
    case PcSampled::kType:
      return dispatch<PcSampled>(thread, head, bytes);
    case ProfilerWorked::kType:
      return dispatch<ProfilerWorked>(thread, head, bytes);
  }
}

template <class Event>
void HostTimeline::dispatch(Thread& thread, const EventHead& head, const char* bytes) {
  Event event;
  std::memcpy(&event, bytes, sizeof event);
  on(thread, event, {bytes + sizeof event, head.text_bytes});
}

void HostTimeline::on(Thread& thread, const CallEntered& event, std::string_view) {
  drop_calls_from(thread, event.depth);
  thread.calls.push_back(event);
}

void HostTimeline::on(Thread& thread, const CallReturned& event, std::string_view) {
  auto& calls = thread.calls;
  drop_calls_from(thread, event.depth + 1);
  if (calls.empty() || calls.back().depth != event.depth) return;
  const CallEntered entered = calls.back();
  calls.pop_back();
  if (write_cut_call(thread.id, entered, Time(event.time_ns))) return;
  Call call = call_record(thread.id, entered);
  call.end_ns = Time(event.time_ns);
  call.result = event.result;
  call.stream = event.stream;
  call.event = event.event;
  call.expects_work = event.expects_work;
  chunk_.add(call);
}

void HostTimeline::on(Thread&, const LaunchFailed& event, std::string_view symbol) {
  chunk_.add(FailedLaunch{event.shape, chunk_.text(symbol), unwrap_(event.correlation)});
}

void HostTimeline::on(Thread& thread, const RangePushed& event, std::string_view name) {
  if (thread.ranges.size() <= event.domain->index) thread.ranges.resize(event.domain->index + 1);
  RangeStack& stack = thread.ranges[event.domain->index];
  if (stack.size >= kMaxOpenRanges) return health_.count(Count::kDroppedHostEvents);
  if (stack.size == stack.slots.size()) stack.slots.emplace_back();
  OpenRange& range = stack.slots[stack.size++];
  range.start = event;
  range.thread = thread.id;
  range.name = name;
}

void HostTimeline::on(Thread& thread, const RangePopped& event, std::string_view) {
  if (thread.ranges.size() <= event.domain->index) return;
  RangeStack& stack = thread.ranges[event.domain->index];
  if (stack.size == 0 || stack.slots[stack.size - 1].start.depth != event.depth) return;
  write_range(stack.slots[--stack.size], kPushPop, Time(event.time_ns), event.epoch);
}

void HostTimeline::on(Thread& thread, const RangeStarted& event, std::string_view name) {
  OpenRange range{event, thread.id, std::string(name)};
  if (const auto end = ended_first_.extract(event.id)) {
    write_range(range, kStartEnd, Time(end.mapped().time_ns), end.mapped().epoch);
  } else if (started_.size() < kMaxOpenRanges) {
    started_.emplace(event.id, std::move(range));
  } else {
    health_.count(Count::kDroppedHostEvents);
  }
}

void HostTimeline::on(Thread&, const RangeEnded& event, std::string_view) {
  if (const auto start = started_.extract(event.id)) {
    return write_range(start.mapped(), kStartEnd, Time(event.time_ns), event.epoch);
  }
  ended_first_.emplace(event.id, event);
  // The oldest is most likely a range that was ended twice.
  if (ended_first_.size() > 16 * kMaxOpenRanges) ended_first_.erase(ended_first_.begin());
}

void HostTimeline::on(Thread& thread, const Marked& event, std::string_view name) {
  write_range({event, thread.id, std::string(name)}, kMark, Time(event.time_ns), event.epoch);
}

void HostTimeline::on(Thread&, const Labelled& event, std::string_view name) {
  names_.add_label(Time(event.time_ns), event.id, event.kind, name);
}

void HostTimeline::on(Thread& thread, const ProfilerWorked& event, std::string_view) {
  chunk_.add(
      Overhead{{Time(event.start_ns), Time(event.end_ns), chunk_.text(event.name), thread.id}});
}

void HostTimeline::on(Thread&, const FrameSeen& event, std::string_view text) {
  frames_.add(event, text);
}

void HostTimeline::on(Thread&, const SubmoduleSeen& event, std::string_view text) {
  const std::string_view name = text.substr(0, event.name_bytes);
  chunk_.add(Submodule{event.parent, event.instance, chunk_.text(name),
                       chunk_.text(text.substr(name.size()))});
}

void HostTimeline::on(Thread&, const GeneratedLineSeen& event, std::string_view text) {
  const std::string_view file = text.substr(0, event.file_bytes);
  chunk_.add(GeneratedLine{event.line, chunk_.text(file), chunk_.text(text.substr(file.size()))});
}

void HostTimeline::on(Thread&, const TensorSeen& event, std::string_view) {
  if (event.record.stack != kNull64) frames_.use(event.record.stack);
  chunk_.add(event.record);
}

void HostTimeline::on(Thread& thread, const CollectiveCalled& event, std::string_view name) {
  CollectiveCall record = event.record;
  record.thread = thread.id;
  record.name = chunk_.text(name);
  chunk_.add(record);
}

void HostTimeline::on(Thread& thread, const OpenAccEnded& event, std::string_view subject) {
  OpenAccEvent record = event.record;
  record.thread = thread.id;
  record.subject = chunk_.text(subject);
  record.end_ns = clipped_to_window(record.start_ns, record.end_ns);
  if (record.stack != kNull64) frames_.use(record.stack);
  chunk_.add(record);
}

void HostTimeline::on(Thread&, const MetricRead& event, std::string_view label) {
  Reading record = event.record;
  const size_t space = label.find(' ');
  record.name = chunk_.text(label.substr(0, space));
  if (label.substr(space + 1) != "-") record.unit = chunk_.text(label.substr(space + 1));
  chunk_.add(record);
}

void HostTimeline::on(Thread&, const PcSampled& event, std::string_view text) {
  PcSamples record = event.record;
  const size_t space = text.find(' ');
  record.reason = chunk_.text(text.substr(0, space));
  record.symbol = chunk_.text(text.substr(space + 1));
  chunk_.add(record);
}

// Removes the calls at this depth or deeper, whose returns we did not see.
void HostTimeline::drop_calls_from(Thread& thread, uint32_t depth) {
  for (auto& calls = thread.calls; !calls.empty() && calls.back().depth >= depth;
       calls.pop_back()) {
    write_cut_call(thread.id, calls.back(), kAnyTime);
  }
}

// If the call's window closed by `closed_by_ns`, writes the call as ending there and returns true.
// Such a call has no result: callbacks are off between windows, so a return that we see later may
// be another call's.
bool HostTimeline::write_cut_call(uint32_t thread, const CallEntered& entered, Time closed_by_ns) {
  const std::optional<Time> close_ns = windows_.close_of_window_at(Time(entered.time_ns));
  if (!close_ns || *close_ns > closed_by_ns) return false;
  Call call = call_record(thread, entered);
  call.end_ns = std::max(call.start_ns, *close_ns);
  chunk_.add(call);
  return true;
}

void HostTimeline::cut_calls_at_close(Time closed_by_ns) {
  for (auto& [id, thread] : threads_) {
    auto& calls = thread.calls;
    while (!calls.empty() && write_cut_call(id, calls.back(), closed_by_ns)) calls.pop_back();
  }
}

// Moves an end that falls between windows back to the close of the window before it. A range that
// spans several windows stays whole, since the launches in all of them belong to it.
Time HostTimeline::clipped_to_window(Time start_ns, Time end_ns) {
  const Time close_ns = windows_.close_of_window_at(end_ns).value_or(end_ns);
  return std::max(start_ns, std::min(end_ns, close_ns));
}

Call HostTimeline::call_record(uint32_t thread, const CallEntered& entered) {
  Call call;
  call.start_ns = Time(entered.time_ns);
  call.name = chunk_.text(*entered.name);
  call.thread = thread;
  call.correlation = unwrap_(entered.correlation);
  if (entered.stack != kNoStack) call.stack = entered.stack;
  call.nested = entered.depth > 0;
  frames_.use(entered.stack);
  return call;
}

void HostTimeline::write_range(const OpenRange& open, RangeKind kind, Time end_ns,
                               uint32_t end_epoch) {
  if (open.start.epoch == end_epoch && !RecordingWindow::is_open(end_epoch)) return;
  Range range;
  range.start_ns = Time(open.start.time_ns);
  if (end_ns != Time{}) range.end_ns = clipped_to_window(range.start_ns, end_ns);
  range.name = chunk_.text(open.name);
  range.thread = open.thread;
  const bool is_operator = open.start.domain == &operator_domain();
  if (!is_operator) range.domain = chunk_.text(open.start.domain->name);
  range.range_kind = is_operator ? kOperator : kind;
  if (kind == kPushPop) range.depth = open.start.depth;
  chunk_.add(range);
}

void HostTimeline::write_open_ranges(const Thread& thread, Time end_ns, uint32_t epoch) {
  for (const RangeStack& stack : thread.ranges) {
    for (size_t index = 0; index < stack.size; ++index) {
      write_range(stack.slots[index], kPushPop, end_ns, epoch);
    }
  }
}

void HostTimeline::end_thread(uint32_t id, uint32_t epoch) {
  names_.end_thread(id);
  latest_ = nullptr;
  if (const auto thread = threads_.extract(id)) {
    drop_calls_from(thread.mapped(), 0);
    write_open_ranges(thread.mapped(), Time(os::now_ns()), epoch);
  }
}

void HostTimeline::write_open(uint32_t epoch, bool log_ends) {
  const Time end_ns = log_ends && !RecordingWindow::is_open(epoch) ? Time(os::now_ns()) : Time{};
  for (const auto& [id, thread] : threads_) {
    write_open_ranges(thread, end_ns, epoch);
    for (const CallEntered& entered : thread.calls) {
      if (!windows_.close_of_window_at(Time(entered.time_ns))) chunk_.add(call_record(id, entered));
    }
  }
  for (const auto& [id, range] : started_) write_range(range, kStartEnd, end_ns, epoch);
}

}  // namespace gputime
