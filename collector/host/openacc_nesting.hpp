// The OpenACC events and data regions that are open on one thread.
#pragma once

#include <cstdint>

namespace gputime {

// It keeps counting beyond its capacity, so that pushes and pops stay paired.
template <class Item>
class SmallStack {
 public:
  void push(const Item& item) {
    if (size_ < kCapacity) items_[size_] = item;
    ++size_;
  }
  Item top() const { return size_ && size_ <= kCapacity ? items_[size_ - 1] : Item{}; }
  Item pop() {
    const Item item = top();
    size_ -= size_ > 0;
    return item;
  }

 private:
  static constexpr uint32_t kCapacity = 16;
  Item items_[kCapacity];
  uint32_t size_;
};

struct OpenAccBegun {
  uint64_t time_ns, stack;
  uint32_t event, epoch;
};

struct OpenAccNesting {
  SmallStack<OpenAccBegun> begun;
  SmallStack<uint64_t> data_regions;
};

}  // namespace gputime
