// The collectives that a thread's next NCCL kernel will run. A kernel in a CUDA graph is replayed
// with no call into NCCL, so its sizes must be kept when it is captured.
#pragma once

#include <cstdint>
#include <string_view>

#include "host/events.hpp"

namespace gputime {

class CollectiveGroup {
 public:
  struct Member {
    uint64_t communicator, bytes;
    char name[24];
  };

  // Takes each range that the thread pushes. Calls between ncclGroupStart and ncclGroupEnd share
  // the kernel that the latter launches.
  void on_push(const RangeDomain* domain, std::string_view name) {
    if (domain->name != std::string_view("NCCL")) return;
    domain_ = domain;
    if (depth_ == 0) count_ = 0;
    if (name == "ncclGroupStart") ++depth_;
    if ((name == "ncclGroupEnd" || name == "ncclGroupSimulateEnd") && depth_ > 0) --depth_;
  }

  void add(uint64_t communicator, uint64_t bytes, std::string_view name) {
    if (count_ && communicator != members_[0].communicator) count_ = kMost;
    if (count_++ >= kMost) return;
    Member& member = members_[count_ - 1] = {communicator, bytes, {}};
    name.copy(member.name, sizeof member.name - 1);
  }

  // Null until the thread has called NCCL.
  const RangeDomain* domain() const { return domain_; }

  // A group that is too large has no members, since a part of its bytes would pass for all. Nor has
  // one with several communicators, each of which gets a kernel.
  const Member* begin() const { return members_; }
  const Member* end() const { return members_ + (count_ <= kMost ? count_ : 0); }

 private:
  static constexpr uint64_t kMost = 32;

  const RangeDomain* domain_ = nullptr;
  uint64_t depth_ = 0, count_ = 0;
  Member members_[kMost];
};

}  // namespace gputime
