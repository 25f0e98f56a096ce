#include "host/event_queue.hpp"

#include <new>

#include "os/os.hpp"

namespace gputime {
namespace {

uint64_t changed_to(uint64_t list, uint32_t first) { return ((list >> 32) + 1) << 32 | first; }

// With its threads' stacks and heaps, the collector maps up to about 200 MB. A process that is this
// close to `ulimit -v` needs the rest for itself.
constexpr size_t kLeastAddressSpace = 256 << 20;

EventBlock* reserve_blocks(size_t count) {
  if (!os::has_address_space(kLeastAddressSpace)) throw std::bad_alloc();
  return static_cast<EventBlock*>(os::reserve_memory(count * sizeof(EventBlock)));
}

}  // namespace

BlockPool::BlockPool() : blocks_(reserve_blocks(kBlocks)) {}

BlockPool::~BlockPool() { os::release_memory(blocks_, kBlocks * sizeof(EventBlock)); }

EventBlock* BlockPool::take() {
  uint64_t list = free_.load();
  while (const auto first = static_cast<uint32_t>(list)) {
    EventBlock* block = &blocks_[first - 1];
    if (free_.compare_exchange_weak(list, changed_to(list, block->next_free.load()))) return block;
  }
  uint32_t index = never_used_.load();
  while (index < kBlocks) {
    if (never_used_.compare_exchange_weak(index, index + 1)) return &blocks_[index];
  }
  return nullptr;
}

void BlockPool::give_back(EventBlock* block) {
  block->used.store(0);
  block->next.store(nullptr);
  uint64_t list = free_.load();
  do {
    block->next_free.store(static_cast<uint32_t>(list));
  } while (!free_.compare_exchange_weak(list, changed_to(list, block - blocks_ + 1)));
}

EventQueue::~EventQueue() {
  for (EventBlock* block = head_ ? head_ : first_.load(); block;) {
    EventBlock* const next = block->next.load();
    pool_.give_back(block);
    block = next;
  }
}

bool EventQueue::grow() {
  EventBlock* const block = pool_.take();
  if (!block) {
    lost_ = true;
    return false;
  }
  (tail_ ? tail_->next : first_).store(block, std::memory_order_release);
  last_.store(block, std::memory_order_release);
  tail_ = block;
  written_ = 0;
  return true;
}

}  // namespace gputime
