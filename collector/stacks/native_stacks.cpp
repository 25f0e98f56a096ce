#include "stacks/native_stacks.hpp"

#include "os/os.hpp"

namespace gputime {

uint64_t capture_native_stack(ThreadState& thread, uint64_t parent) {
  constexpr size_t kMaxFrames = 96;
  uintptr_t addresses[kMaxFrames];
  SeenStacks& seen = thread.recorder.seen_stacks;
  for (size_t place = os::return_addresses(addresses, kMaxFrames); place-- > 0;) {
    const uint64_t stack = stack_id(parent, addresses[place]);
    if (!seen.contains(stack)) {
      // One byte back is inside the call instruction, and so on the line of the call.
      const os::CodePlace code = os::locate_code(addresses[place] - 1);
      const FrameSeen event{stack, parent, code.address, kNull32, uint32_t(code.module.size())};
      if (thread.emit(event, code.module)) seen.add(stack);
    }
    parent = stack;
  }
  return parent;
}

}  // namespace gputime
