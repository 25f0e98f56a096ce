#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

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

// From UTF-32, or from the UTF-16 of Windows.
inline std::string to_utf8(const wchar_t* text) {
  std::string bytes;
  for (; text && *text; ++text) {
    uint32_t letter = *text;
    if (letter >> 10 == 0xd800 >> 10 && uint32_t(text[1]) >> 10 == 0xdc00 >> 10)
      letter = 0x10000 + ((letter & 0x3ff) << 10 | (*++text & 0x3ff));
    char encoded[kMaxUtf8Bytes];
    bytes.append(encoded, write_utf8(encoded, letter));
  }
  return bytes;
}

}  // namespace gputime
