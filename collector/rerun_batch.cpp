#include "rerun_batch.hpp"

#include <cstring>

#include "os.hpp"

namespace gputime {
namespace {

struct Head {
  uint64_t launches_hash, values, data_bytes;
};

}  // namespace

RerunBatch RerunBatch::load(const std::string& path, size_t most_bytes) {
  const std::string bytes = os::read_file(path, sizeof(Head) + most_bytes);
  Head head{};
  if (bytes.size() >= sizeof head) std::memcpy(&head, bytes.data(), sizeof head);
  const size_t data_at = sizeof head + head.values * sizeof(double);
  if (bytes.size() != data_at + head.data_bytes) return {};
  RerunBatch batch{head.launches_hash, std::vector<double>(head.values), bytes.substr(data_at)};
  if (head.values) std::memcpy(batch.values.data(), &bytes[sizeof head], data_at - sizeof head);
  return batch;
}

void RerunBatch::save(const std::string& path) const {
  const Head head{launches_hash, values.size(), data.size()};
  std::string bytes(reinterpret_cast<const char*>(&head), sizeof head);
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
  os::create_file(path);
  os::append_to_file(path, bytes + data);  // if it fails, the next run finds no match and says so
}

}  // namespace gputime
