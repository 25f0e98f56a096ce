#include "buffer_pool.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "os.hpp"

namespace gputime {
namespace {

constexpr size_t kSmallest = 4 << 10;  // 18 kernels
constexpr size_t kLargest = 2 << 20;
constexpr size_t kGrowth = 8;
constexpr size_t kMaxSpare = 4;
constexpr uint64_t kSoonNs = 150'000'000, kLateNs = 400'000'000;

}  // namespace

uint8_t* BufferPool::lend(size_t& bytes) {
  Prefix* prefix = nullptr;
  {
    const std::lock_guard lock(mutex_);
    bytes = bytes_ = std::max(bytes_, kSmallest);
    if (!spare_.empty()) {
      prefix = spare_.back();
      spare_.pop_back();
    }
  }
  if (!prefix) prefix = static_cast<Prefix*>(std::calloc(1, sizeof(Prefix) + bytes));
  if (!prefix) return nullptr;
  *prefix = {os::now_ns(), bytes};
  ++lent_;
  return reinterpret_cast<uint8_t*>(prefix + 1);
}

void BufferPool::take_back(uint8_t* buffer, size_t used) {
  Prefix* const prefix = reinterpret_cast<Prefix*>(buffer) - 1;
  std::memset(buffer, 0, prefix->bytes);
  --lent_;
  const std::lock_guard lock(mutex_);
  adapt(*prefix, used);
  if (prefix->bytes == bytes_ && spare_.size() < kMaxSpare) {
    spare_.push_back(prefix);
  } else {
    std::free(prefix);
  }
}

void BufferPool::adapt(const Prefix& returned, size_t used) {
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
  for (Prefix* spare : spare_) std::free(spare);
  spare_.clear();
}

}  // namespace gputime
