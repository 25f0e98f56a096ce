// The buffers that CUPTI fills, sized to the program's pace.
//
// Records behind an unfinished one in the same buffer cannot be read, and a killed program loses
// them, so buffers should be small. But each change of buffer stops the launching thread for some
// 35 us, so they should be large. They grow only while they come back full and soon.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

namespace gputime {

struct alignas(8) Buffer {
  uint64_t lent_ns;
  size_t bytes;
  void* last_read;  // the record that was last taken from it, or null

  uint8_t* data() { return reinterpret_cast<uint8_t*>(this + 1); }
  static Buffer& holding(uint8_t* data) { return reinterpret_cast<Buffer*>(data)[-1]; }
};

class BufferPool {
 public:
  // Zeroed. Throws std::bad_alloc.
  Buffer* lend();
  void take_back(Buffer& buffer, size_t used);

  std::vector<Buffer*> lent();  // oldest first

 private:
  void adapt(const Buffer& returned, size_t used);

  std::mutex mutex_;
  size_t bytes_ = 0;
  std::vector<Buffer*> spare_;  // all of `bytes_`
  std::vector<Buffer*> lent_;
};

}  // namespace gputime
