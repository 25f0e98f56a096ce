#include "activity/buffer_pool.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "os/os.hpp"

namespace gputime {
namespace {

constexpr size_t kSmallest = 4 << 10;  // 18 kernels
constexpr size_t kLargest = 2 << 20;
constexpr size_t kGrowth = 8;
constexpr size_t kMaxSpare = 4;
constexpr uint64_t kSoonNs = 150'000'000, kLateNs = 400'000'000;

}  // namespace

Buffer* BufferPool::lend() {
  const std::lock_guard lock(mutex_);
  bytes_ = std::max(bytes_, kSmallest);
  // Room first, so that neither this nor `take_back` can fail halfway and lose a buffer.
  if (lent_.size() == lent_.capacity()) lent_.reserve(2 * lent_.size() + kMaxSpare);
  spare_.reserve(kMaxSpare);
  if (spare_.empty()) {
    void* memory = std::calloc(1, sizeof(Buffer) + bytes_);
    if (!memory) memory = std::calloc(1, sizeof(Buffer) + (bytes_ = kSmallest));
    if (!memory) throw std::bad_alloc();
    spare_.push_back(static_cast<Buffer*>(memory));
  }
  Buffer* const buffer = spare_.back();
  spare_.pop_back();
  *buffer = {os::now_ns(), bytes_, nullptr};
  return lent_.emplace_back(buffer);
}

void BufferPool::take_back(Buffer& buffer, size_t used) {
  std::memset(buffer.data(), 0, buffer.bytes);
  const std::lock_guard lock(mutex_);
  lent_.erase(std::find(lent_.begin(), lent_.end(), &buffer));
  adapt(buffer, used);
  if (buffer.bytes == bytes_ && spare_.size() < kMaxSpare) {
    spare_.push_back(&buffer);
  } else {
    std::free(&buffer);
  }
}

std::vector<Buffer*> BufferPool::lent() {
  const std::lock_guard lock(mutex_);
  return lent_;
}

void BufferPool::adapt(const Buffer& returned, size_t used) {
  const uint64_t away_ns = os::now_ns() - returned.lent_ns;
  const bool was_full = used > returned.bytes / 8 * 7;
  size_t bytes = bytes_;
  if (away_ns > kLateNs) {
    bytes = kSmallest;
  } else if (was_full && away_ns < kSoonNs) {
    bytes = std::max(bytes, std::min(returned.bytes * kGrowth, kLargest));
  }
  if (bytes == bytes_) return;
  bytes_ = bytes;
  for (Buffer* spare : spare_) std::free(spare);
  spare_.clear();
}

}  // namespace gputime
