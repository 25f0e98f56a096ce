// One chunk of the raw log, being filled. A chunk carries every string that its records use, so
// losing one costs nothing else.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "log/records.hpp"

namespace gputime {

constexpr uint32_t kHeaderSection = 0, kStringsSection = 1, kFirstRecordSection = 2;

template <class Record, size_t kIndex = 0>
constexpr size_t record_index() {
  if constexpr (std::is_same_v<Record, std::tuple_element_t<kIndex, Records>>) {
    return kIndex;
  } else {
    return record_index<Record, kIndex + 1>();
  }
}

struct SealedChunk {
  std::string bytes;  // begins with room for the head, which `write_head` fills in
  uint64_t records = 0;
  // The bytes of an optional second chunk, which repeats some of these records. It is written just
  // before this one and into the same segment, so that conversion can drop the duplicates.
  std::string backup{};

  static SealedChunk header(std::string_view json);
  void write_head(uint32_t sequence);
};

class Chunk {
 public:
  template <class Record>
  void add(const Record& record) {
    static_assert(std::has_unique_object_representations_v<Record>, "padding would be written");
    sections_[record_index<Record>()].append(reinterpret_cast<const char*>(&record), sizeof record);
    bytes_ += sizeof record;
    ++records_;
  }

  Text text(std::string_view value);

  uint64_t records() const { return records_; }
  bool full() const { return bytes_ >= kFullBytes; }

  SealedChunk seal();  // leaves this chunk empty

 private:
  static constexpr size_t kFullBytes = 512 << 10;

  std::array<std::string, std::tuple_size_v<Records>> sections_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, Text> places_;
  std::pair<std::string_view, Text> latest_;  // loops repeat one name, which needs no hashing
  size_t bytes_ = 0;
  uint64_t records_ = 0;
};

}  // namespace gputime
