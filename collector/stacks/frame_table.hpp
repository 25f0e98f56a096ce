// Writes stack frames to the log, and writes them again as later calls use them. It belongs to the
// background thread, so the program's threads still describe each frame only once.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "host/events.hpp"
#include "log/chunk.hpp"
#include "log/repeat_schedule.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {

class FrameTable {
 public:
  FrameTable(Chunk& chunk, const LogPosition& position, SeenStacks& seen)
      : chunk_(chunk), position_(position), seen_(seen) {}

  void add(const FrameSeen& event, std::string_view text);

  // Call it for each record that refers to a stack.
  void use(uint64_t stack);

  // Forgets all frames, and makes the program's threads describe them again.
  void clear();

 private:
  struct Frame {
    uint64_t parent, address;
    const std::string *file_or_module, *function;
    uint32_t line;
    FrameKind kind;
    uint64_t used_in_chunk = 0;
    RepeatSchedule schedule{};
  };

  void write_if_due(uint64_t stack, Frame& frame);

  Chunk& chunk_;
  const LogPosition& position_;
  SeenStacks& seen_;
  std::unordered_map<uint64_t, Frame> frames_;
  std::unordered_set<std::string> texts_;
};

}  // namespace gputime
