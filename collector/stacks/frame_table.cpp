#include "stacks/frame_table.hpp"

#include <algorithm>

namespace gputime {
namespace {

// A program that keeps generating code must not make the table grow without limit.
constexpr size_t kMaxFrames = 1 << 17;

}  // namespace

void FrameTable::add(const FrameSeen& event, std::string_view text) {
  if (frames_.size() >= kMaxFrames) clear();
  const auto keep = [&](std::string_view part) { return &*texts_.emplace(part).first; };
  const size_t file_bytes = std::min<size_t>(event.file_bytes, text.size());
  const Frame frame{
      event.parent, event.address, keep(text.substr(0, file_bytes)), keep(text.substr(file_bytes)),
      event.line,   event.kind};
  write_if_due(event.stack, frames_.try_emplace(event.stack, frame).first->second);
}

void FrameTable::use(uint64_t stack) {
  while (stack != kNoStack) {
    const auto found = frames_.find(stack);
    if (found == frames_.end()) return;
    Frame& frame = found->second;
    if (frame.used_in_chunk == position_.chunk) return;  // and so were its callers
    frame.used_in_chunk = position_.chunk;
    write_if_due(stack, frame);
    stack = frame.parent;
  }
}

void FrameTable::clear() {
  frames_.clear();
  texts_.clear();
  seen_.clear();
}

void FrameTable::write_if_due(uint64_t stack, Frame& frame) {
  if (!frame.schedule.take_turn(position_)) return;
  StackFrame record{stack, frame.parent == kNoStack ? kNull64 : frame.parent};
  const Text first_part = chunk_.text(*frame.file_or_module);
  record.frame_kind = static_cast<uint32_t>(frame.kind);
  if (frame.kind == FrameKind::kCode) {
    record.address = frame.address;
    (frame.address == kNull64 ? record.file : record.module) = first_part;
  } else {
    record.instance = frame.address;
    record.domain = first_part;
  }
  record.function = chunk_.text(*frame.function);
  record.line = frame.line;
  chunk_.add(record);
}

}  // namespace gputime
