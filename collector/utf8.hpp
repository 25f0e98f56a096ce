#pragma once

#include <cstddef>
#include <cstdint>

namespace gputime {

constexpr size_t kMaxUtf8Bytes = 4;

// Returns the end of what it wrote.
inline char* write_utf8(char* out, uint32_t letter) {
  constexpr uint8_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
  if (letter > 0x10ffff) letter = 0xfffd;
  int following = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
  *out++ = static_cast<char>(kLeads[following] | letter >> (6 * following));
  while (following--) *out++ = static_cast<char>(0x80 | (letter >> (6 * following) & 0x3f));
  return out;
}

}  // namespace gputime
