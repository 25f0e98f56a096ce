// Carries one thread's events to the background thread with no lock, allocation or system call.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace gputime {

struct EventBlock {
  static constexpr uint32_t kCapacity = (32 << 10) - 16;

  std::atomic<uint32_t> used;
  std::atomic<uint32_t> next_free;
  std::atomic<EventBlock*> next;
  char bytes[kCapacity];
};

// A fixed number of blocks that all threads share. Freed blocks are reused first, so only as many
// are ever touched as were once needed together.
class BlockPool {
 public:
  BlockPool();
  BlockPool(const BlockPool&) = delete;
  ~BlockPool();
  EventBlock* take();  // null when all are in use
  void give_back(EventBlock* block);

 private:
  static constexpr uint32_t kBlocks = 1536;

  EventBlock* const blocks_;
  std::atomic<uint32_t> never_used_{0};
  // Low half: the first free block's index, plus one. High half: a count of changes, against ABA.
  std::atomic<uint64_t> free_{0};
};

struct EventHead {
  uint8_t type;
  bool after_loss;  // events before this one were dropped
  uint16_t text_bytes;
  uint32_t bytes;  // head, event and text, rounded up
};

// One thread pushes, one thread drains.
class EventQueue {
 public:
  static constexpr size_t kMaxTextBytes = 8 << 10;

  explicit EventQueue(BlockPool& pool) : pool_(pool) {}
  EventQueue(const EventQueue&) = delete;
  ~EventQueue();

  template <class Event>
  bool push(const Event& event, std::string_view text = {}) {
    static_assert(sizeof event % 8 == 0);
    text = text.substr(0, kMaxTextBytes);
    const uint32_t bytes = sizeof(EventHead) + sizeof event + (text.size() + 7) / 8 * 8;
    if (written_ + bytes > EventBlock::kCapacity && !grow()) return false;

    const EventHead head{Event::kType, lost_, static_cast<uint16_t>(text.size()), bytes};
    char* place = tail_->bytes + written_;
    std::memcpy(place, &head, sizeof head);
    std::memcpy(place + sizeof head, &event, sizeof event);
    if (!text.empty()) std::memcpy(place + sizeof head + sizeof event, text.data(), text.size());
    __builtin_prefetch(place + 256, 1);  // the draining core touched this block last
    written_ += bytes;
    lost_ = false;
    tail_->used.store(written_, std::memory_order_release);
    return true;
  }

  // Passes what has been pushed so far to `take(head, bytes)`.
  template <class Take>
  void drain(Take take) {
    if (!head_) head_ = first_.load(std::memory_order_acquire);
    // Stopping at a fixed block keeps a fast thread from holding the drain for ever.
    const EventBlock* const last = last_.load(std::memory_order_acquire);
    while (head_ && last) {
      // Read before `used`: a block that has a successor no longer grows.
      EventBlock* const next = head_->next.load(std::memory_order_acquire);
      for (const uint32_t used = head_->used.load(std::memory_order_acquire); read_ < used;) {
        const char* place = head_->bytes + read_;
        EventHead head;
        std::memcpy(&head, place, sizeof head);
        read_ += head.bytes;
        take(head, place + sizeof head);
      }
      if (head_ == last || !next) return;
      pool_.give_back(head_);
      head_ = next;
      read_ = 0;
    }
  }

 private:
  bool grow();

  BlockPool& pool_;
  std::atomic<EventBlock*> first_{nullptr}, last_{nullptr};

  EventBlock* tail_ = nullptr;
  uint32_t written_ = EventBlock::kCapacity;
  bool lost_ = false;

  alignas(64) EventBlock* head_ = nullptr;  // off the pushing thread's cache line
  uint32_t read_ = 0;
};

}  // namespace gputime
