#include "counters/rerun_batch.hpp"

#include <cstring>

#include "os/os.hpp"

namespace gputime {

RerunBatch RerunBatch::load(const std::string& path, size_t data_bytes) {
  RerunBatch batch{};
  const size_t size = sizeof batch.launches_hash + data_bytes;
  const std::string bytes = os::read_file(path, size);
  if (bytes.size() != size) return batch;
  std::memcpy(&batch.launches_hash, bytes.data(), sizeof batch.launches_hash);
  batch.data = bytes.substr(sizeof batch.launches_hash);
  return batch;
}

void RerunBatch::save(const std::string& path) const {
  const std::string head(reinterpret_cast<const char*>(&launches_hash), sizeof launches_hash);
  os::create_file(path);
  os::append_to_file(path, head + data);  // if it fails, the next run finds no match and says so
}

}  // namespace gputime
