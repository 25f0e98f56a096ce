// The samples of all of one launcher's processes, as a raw log in a folder of its own.
#pragma once

#include <map>
#include <string>

#include "log/chunk.hpp"
#include "session/settings.hpp"

namespace gputime {

class SampleLog {
 public:
  // The folder is made when there is first something to write. `most_bytes` may be 0, for no limit.
  SampleLog(std::string folder, const Settings& settings, uint64_t most_bytes);
  SampleLog(const SampleLog&) = delete;
  ~SampleLog();

  Chunk& chunk() { return chunk_; }
  uint32_t new_stack() { return ++stacks_; }
  void note(const std::string& name, const std::string& value);

  // Returns false once nothing more can be written.
  bool flush(bool is_last);

 private:
  bool start_segment();
  bool write(SealedChunk chunk, uint32_t sequence);

  const std::string folder_, header_;
  const uint64_t most_bytes_;
  Chunk chunk_;
  std::map<std::string, std::string> notes_;
  bool has_new_notes_ = false;
  int file_ = -1;
  uint32_t segments_ = 0, chunks_ = 0, stacks_ = 0;
  uint64_t bytes_ = 0, segment_bytes_ = 0;
};

}  // namespace gputime
