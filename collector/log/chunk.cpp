#include "log/chunk.hpp"

#include <cstddef>
#include <cstring>

namespace gputime {
namespace {

struct ChunkHead {
  char magic[4] = {'\x89', 'G', 'P', 'T'};
  uint32_t checksum;  // of all that follows it
  uint32_t sequence;
  uint32_t payload_bytes;
};

using CrcTables = std::array<std::array<uint32_t, 256>, 8>;

constexpr CrcTables make_crc_tables() {
  CrcTables tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}

// zlib's CRC-32, written out because the collector may link nothing that the program might lack.
uint32_t crc32(std::string_view bytes) {
  static constexpr CrcTables kTables = make_crc_tables();
  uint32_t crc = ~0u;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= kTables[7 - i][word >> (8 * i) & 0xff];
  }
  for (const uint8_t byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ byte) & 0xff];
  return ~crc;
}

void append_section(std::string& bytes, uint32_t kind, std::string_view content) {
  const uint32_t head[] = {kind, static_cast<uint32_t>(content.size())};
  bytes.append(reinterpret_cast<const char*>(head), sizeof head).append(content);
}

}  // namespace

SealedChunk SealedChunk::header(std::string_view json) {
  SealedChunk chunk{std::string(sizeof(ChunkHead), 0)};
  append_section(chunk.bytes, kHeaderSection, json);
  return chunk;
}

void SealedChunk::write_head(uint32_t sequence) {
  ChunkHead head{};
  head.sequence = sequence;
  head.payload_bytes = bytes.size() - sizeof head;
  std::memcpy(bytes.data(), &head, sizeof head);
  head.checksum = crc32(std::string_view(bytes).substr(offsetof(ChunkHead, sequence)));
  std::memcpy(bytes.data(), &head, sizeof head);
}

Text Chunk::text(std::string_view value) {
  if (value.empty()) return Text{};
  if (value == latest_.first) return latest_.second;
  auto place = places_.find(value);
  if (place == places_.end()) {
    const std::string& kept = strings_.emplace_back(value);
    place = places_.emplace(kept, Text(strings_.size())).first;
    bytes_ += value.size() + 1;
  }
  latest_ = *place;
  return place->second;
}

SealedChunk Chunk::seal() {
  std::string strings;
  for (const std::string& value : strings_) strings.append(value.c_str()).push_back(0);

  SealedChunk chunk{std::string(sizeof(ChunkHead), 0), records_};
  chunk.bytes.reserve(bytes_ + 256);
  append_section(chunk.bytes, kStringsSection, strings);
  for (size_t index = 0; index < sections_.size(); ++index) {
    if (sections_[index].empty()) continue;
    append_section(chunk.bytes, kFirstRecordSection + index, sections_[index]);
    sections_[index].clear();
  }
  latest_ = {};
  places_.clear();
  strings_.clear();
  bytes_ = records_ = 0;
  return chunk;
}

}  // namespace gputime
