// The buffers that CUPTI fills, sized to the program's pace.
//
// CUPTI keeps a whole buffer back while any record in it is unfinished, and a killed program loses
// what was kept back, so buffers should be small. But each change of buffer stops the launching
// thread for some 35 us, so they should be large. They grow only while they come back full and soon.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

namespace gputime {

class BufferPool {
 public:
  // Zeroed. Null if there is no memory.
  uint8_t* lend(size_t& bytes);
  void take_back(uint8_t* buffer, size_t used);

  bool any_lent() const { return lent_ > 0; }

 private:
  struct Prefix {
    uint64_t lent_ns;
    size_t bytes;
  };

  void adapt(const Prefix& returned, size_t used);

  std::mutex mutex_;
  size_t bytes_ = 0;
  std::vector<Prefix*> spare_;  // all of `bytes_`
  std::atomic<int> lent_{0};
};

}  // namespace gputime
