#include "host/host_timeline.hpp"

#include "os/os.hpp"
#include "session/recording_window.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

// A program that never ends its ranges must not make us grow without limit.
constexpr size_t kMaxOpenRanges = 16384;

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
  // Calls at this depth or deeper returned while the window was closed.
  auto& calls = thread.calls;
  while (!calls.empty() && calls.back().depth >= event.depth) calls.pop_back();
  calls.push_back(event);
}

void HostTimeline::on(Thread& thread, const CallReturned& event, std::string_view) {
  auto& calls = thread.calls;
  while (!calls.empty() && calls.back().depth > event.depth) calls.pop_back();
  if (calls.empty() || calls.back().depth != event.depth) return;
  Call call = call_record(thread.id, calls.back());
  calls.pop_back();
  call.end_ns = Time(event.time_ns);
  call.result = event.result;
  call.stream = event.stream;
  call.event = event.event;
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
  write_range(stack.slots[--stack.size], kPushPop, Time(event.time_ns), event.window);
}

void HostTimeline::on(Thread& thread, const RangeStarted& event, std::string_view name) {
  OpenRange range{event, thread.id, std::string(name)};
  if (const auto end = ended_first_.extract(event.id)) {
    write_range(range, kStartEnd, Time(end.mapped().time_ns), end.mapped().window);
  } else if (started_.size() < kMaxOpenRanges) {
    started_.emplace(event.id, std::move(range));
  } else {
    health_.count(Count::kDroppedHostEvents);
  }
}

void HostTimeline::on(Thread&, const RangeEnded& event, std::string_view) {
  if (const auto start = started_.extract(event.id)) {
    return write_range(start.mapped(), kStartEnd, Time(event.time_ns), event.window);
  }
  ended_first_.emplace(event.id, event);
  // The oldest is most likely a range that was ended twice.
  if (ended_first_.size() > 16 * kMaxOpenRanges) ended_first_.erase(ended_first_.begin());
}

void HostTimeline::on(Thread& thread, const Marked& event, std::string_view name) {
  write_range({event, thread.id, std::string(name)}, kMark, Time(event.time_ns), event.window);
}

void HostTimeline::on(Thread&, const Labelled& event, std::string_view name) {
  chunk_.add(Label{Time(event.time_ns), event.id, chunk_.text(event.kind), chunk_.text(name)});
  labels_[{event.id, event.kind}] = {Time(event.time_ns), std::string(name)};
}

void HostTimeline::write_labels() {
  for (const auto& [key, label] : labels_)
    chunk_.add(Label{label.first, key.first, chunk_.text(key.second), chunk_.text(label.second)});
}

void HostTimeline::on(Thread& thread, const ProfilerWorked& event, std::string_view) {
  chunk_.add(
      Overhead{{Time(event.start_ns), Time(event.end_ns), chunk_.text(event.name), thread.id}});
}

void HostTimeline::on(Thread&, const FrameSeen& event, std::string_view text) {
  StackFrame frame{event.stack, event.parent == kNoStack ? kNull64 : event.parent, event.address};
  const Text file = chunk_.text(text.substr(0, event.file_bytes));
  (event.address == kNull64 ? frame.file : frame.module) = file;
  frame.function = chunk_.text(text.substr(std::min<size_t>(event.file_bytes, text.size())));
  frame.line = event.line;
  chunk_.add(frame);
}

void HostTimeline::on(Thread& thread, const OpenAccEnded& event, std::string_view subject) {
  OpenAccEvent record = event.record;
  record.thread = thread.id;
  record.subject = chunk_.text(subject);
  chunk_.add(record);
}

void HostTimeline::on(Thread&, const MetricRead& event, std::string_view label) {
  Reading record = event.record;
  const size_t space = label.find(' ');
  record.name = chunk_.text(label.substr(0, space));
  if (label.substr(space + 1) != "-") record.unit = chunk_.text(label.substr(space + 1));
  chunk_.add(record);
}

Call HostTimeline::call_record(uint32_t thread, const CallEntered& entered) {
  Call call;
  call.start_ns = Time(entered.time_ns);
  call.name = chunk_.text(*entered.name);
  call.thread = thread;
  call.correlation = unwrap_(entered.correlation);
  if (entered.stack != kNoStack) call.stack = entered.stack;
  call.nested = entered.depth > 0;
  return call;
}

void HostTimeline::write_range(const OpenRange& open, RangeKind kind, Time end_ns,
                               uint32_t end_window) {
  if (open.start.window == end_window && !RecordingWindow::is_open(end_window)) return;
  Range range;
  range.start_ns = Time(open.start.time_ns);
  range.end_ns = end_ns;
  range.name = chunk_.text(open.name);
  range.thread = open.thread;
  range.domain = chunk_.text(open.start.domain->name);
  range.range_kind = kind;
  if (kind == kPushPop) range.depth = open.start.depth;
  chunk_.add(range);
}

void HostTimeline::write_open_ranges(const Thread& thread, Time end_ns, uint32_t window) {
  for (const RangeStack& stack : thread.ranges) {
    for (size_t index = 0; index < stack.size; ++index) {
      write_range(stack.slots[index], kPushPop, end_ns, window);
    }
  }
}

void HostTimeline::end_thread(uint32_t id, uint32_t window) {
  labels_.erase({id, "os_thread"});
  latest_ = nullptr;
  if (const auto thread = threads_.extract(id)) {
    write_open_ranges(thread.mapped(), Time(os::now_ns()), window);
  }
}

void HostTimeline::write_open(uint32_t window) {
  for (const auto& [id, thread] : threads_) {
    write_open_ranges(thread, Time{}, window);
    if (!RecordingWindow::is_open(window)) continue;
    for (const CallEntered& entered : thread.calls) chunk_.add(call_record(id, entered));
  }
  for (const auto& [id, range] : started_) write_range(range, kStartEnd, Time{}, window);
}

}  // namespace gputime
