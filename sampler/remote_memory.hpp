// Reads another process's memory while that process runs. A bad address is an error, never a fault.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace gputime {

// Returns 0, or the errno.
int read_remote(pid_t pid, uint64_t address, void* out, size_t bytes);

// A copy of the blocks of memory that one task looks at. `renew` fetches all the blocks that were
// used the last time in one system call, which is quick and keeps them close together in time.
class Snapshot {
 public:
  explicit Snapshot(pid_t pid) : pid_(pid) {}

  void renew();

  bool read(uint64_t address, void* out, size_t bytes);

  // Returns 0 for what cannot be read.
  template <class Value = uint64_t>
  Value at(uint64_t address) {
    Value value{};
    return read(address, &value, sizeof value) ? value : Value{};
  }

 private:
  static constexpr uint64_t kBlockBytes = 512;  // divides a page, so a block is mapped or not

  struct Block {
    std::array<char, kBlockBytes> bytes;
    bool is_used;
  };

  const Block* block_at(uint64_t start);

  pid_t pid_;
  std::unordered_map<uint64_t, Block> blocks_;
  std::vector<uint64_t> used_;  // in the order of their first use
};

}  // namespace gputime
