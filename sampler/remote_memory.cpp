#include "remote_memory.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

namespace gputime {

int read_remote(pid_t pid, uint64_t address, void* out, size_t bytes) {
  const iovec ours{out, bytes}, theirs{reinterpret_cast<void*>(address), bytes};
  const ssize_t copied = process_vm_readv(pid, &ours, 1, &theirs, 1, 0);
  return copied < 0 ? errno : size_t(copied) == bytes ? 0 : EFAULT;
}

void Snapshot::renew() {
  for (auto each = blocks_.begin(); each != blocks_.end();) {
    each = each->second.is_used ? std::next(each) : blocks_.erase(each);
  }
  std::vector<iovec> ours, theirs;
  for (const uint64_t start : used_) {
    Block& block = blocks_[start];
    block.is_used = false;
    if (ours.size() == IOV_MAX) continue;
    ours.push_back({block.bytes.data(), kBlockBytes});
    theirs.push_back({reinterpret_cast<void*>(start), kBlockBytes});
  }
  const ssize_t copied =
      process_vm_readv(pid_, ours.data(), ours.size(), theirs.data(), theirs.size(), 0);
  // The copying stops at the first block that is no longer mapped.
  for (size_t place = std::max<ssize_t>(copied, 0) / kBlockBytes; place < used_.size(); ++place) {
    blocks_.erase(used_[place]);
  }
  used_.clear();
}

bool Snapshot::read(uint64_t address, void* out, size_t bytes) {
  for (char* next = static_cast<char*>(out); bytes;) {
    const uint64_t skipped = address % kBlockBytes, count = std::min(bytes, kBlockBytes - skipped);
    const Block* const block = block_at(address - skipped);
    if (!block) return false;
    std::memcpy(next, &block->bytes[skipped], count);
    next += count, address += count, bytes -= count;
  }
  return true;
}

const Snapshot::Block* Snapshot::block_at(uint64_t start) {
  if (!start) return nullptr;
  const auto [found, is_new] = blocks_.try_emplace(start);
  Block& block = found->second;
  if (is_new && read_remote(pid_, start, block.bytes.data(), kBlockBytes)) {
    blocks_.erase(found);
    return nullptr;
  }
  if (!block.is_used) used_.push_back(start);
  block.is_used = true;
  return &block;
}

}  // namespace gputime
