#include "stacks/origins.hpp"

#include "stacks/native_stacks.hpp"

namespace gputime {
namespace {

uint64_t with_ranges(ThreadState& thread, uint64_t stack, const OpenRanges& ranges) {
  SeenStacks& seen = thread.recorder.seen_stacks;
  ranges.outermost_first([&](const RangeDomain& domain, std::string_view name) {
    const uint64_t parent = stack;
    stack = stack_id(parent, mix_bytes(domain.index, name.data(), name.size()));
    if (seen.contains(stack)) return;
    const FrameSeen frame{
        stack, parent, kNull64, kNull32, uint32_t(domain.name.size()), FrameKind::kRange};
    if (thread.emit(frame, domain.name + std::string(name))) seen.add(stack);
  });
  return stack;
}

uint64_t with_collectives(ThreadState& thread, uint64_t stack) {
  const RangeDomain* const nccl = thread.collectives.domain();
  if (!nccl || thread.ranges[nccl->index].depth == 0) return stack;
  SeenStacks& seen = thread.recorder.seen_stacks;
  for (const CollectiveGroup::Member& member : thread.collectives) {
    const uint64_t parent = stack;
    stack = stack_id(parent, mix_bytes(0, reinterpret_cast<const char*>(&member), sizeof member));
    if (seen.contains(stack)) continue;
    const std::string communicator = std::to_string(member.communicator);
    const FrameSeen frame{stack,
                          parent,
                          member.bytes,
                          kNull32,
                          uint32_t(communicator.size()),
                          FrameKind::kCollective};
    if (thread.emit(frame, communicator + member.name)) seen.add(stack);
  }
  return stack;
}

}  // namespace

void Origins::start() {
  if (recorder_.stacks == Stacks::kNone) return;
  python_.find_interpreter(recorder_.health);
  autograd_.find_pytorch(recorder_.health);
}

uint64_t Origins::of_call(ThreadState& thread, bool starts_work) {
  if (recorder_.stacks == Stacks::kNone) return kNoStack;
  uint64_t stack = python_origin(thread);
  if (recorder_.stacks == Stacks::kNative) stack = capture_native_stack(thread, stack);
  if (!starts_work || stack == kNoStack) return stack;
  // A backward pass builds no nodes, except while it runs a checkpointed forward pass again. So on
  // its threads this only ever stores the stacks of those.
  autograd_.remember_forward(stack);
  if (!recorder_.settings.operator_hook.empty() && autograd_.has_pytorch() &&
      operators_.needs_switching_after(stack))
    inspector_.request();
  return stack;
}

void Origins::request_memory_hook() {
  if (!recorder_.settings.memory_hook.empty() && inspector_.lacks_memory_hook())
    inspector_.request();
}

uint64_t Origins::of_graph_node(ThreadState& thread) {
  uint64_t stack = of_call(thread, true);
  // The main thread waits in backward() meanwhile, and its ranges own what is launched for it.
  const ThreadState* const main = recorder_.main_thread;
  if (main && main != &thread && autograd_.running_node()) {
    stack = with_ranges(thread, stack, main->open_ranges);
  }
  return with_collectives(thread, with_ranges(thread, stack, thread.open_ranges));
}

uint64_t Origins::python_origin(ThreadState& thread) {
  const std::optional<AutogradNode> node = autograd_.running_node();
  const PythonStacks::Captured captured =
      python_.capture(thread, node ? backward_root(thread, *node) : kNoStack);
  if (captured.is_new) {
    autograd_.find_pytorch(recorder_.health);
    if (autograd_.has_pytorch()) inspector_.request();
  }
  return captured.stack;
}

uint64_t Origins::backward_root(ThreadState& thread, const AutogradNode& node) {
  // A parameter's gradient is accumulated straight after the node that computed it.
  const uint64_t forward =
      node.accumulates_gradient() ? thread.latest_forward_stack : autograd_.forward_stack(node);
  thread.latest_forward_stack = forward;
  const uint64_t stack = stack_id(forward, reinterpret_cast<uintptr_t>(node.type));
  SeenStacks& seen = recorder_.seen_stacks;
  if (!seen.contains(stack) &&
      thread.emit(FrameSeen{stack, forward, kNull64, kNull32, 0, FrameKind::kBackward},
                  node.name()))
    seen.add(stack);
  return stack;
}

}  // namespace gputime
