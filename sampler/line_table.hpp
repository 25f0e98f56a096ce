// Finds the line of an instruction in a code object's line table, as CPython's documents define it.
#pragma once

#include <cstdint>
#include <optional>

namespace gputime {

// `next_byte` gives the table's bytes in turn, and then -1. The line is relative to the code's
// first. There is none for an instruction that the compiler added.
template <class NextByte>
std::optional<int> line_in_3_10(NextByte next_byte, int64_t instruction_bytes) {
  int line = 0;
  for (int covered; (covered = next_byte()) >= 0;) {
    const int8_t change = next_byte();
    if (change != -128) line += change;
    if ((instruction_bytes -= covered) >= 0) continue;
    return change == -128 ? std::nullopt : std::optional(line);
  }
  return std::nullopt;
}

template <class NextByte>
std::optional<int> line_from_3_11(NextByte next_byte, int64_t instruction_bytes) {
  constexpr int kStartsEntry = 0x80, kGoesOn = 0x40, kSameLine = 10, kHasNumber = 13, kNoLine = 15;
  uint32_t line = 0;
  for (int byte; (byte = next_byte()) >= 0;) {
    if (!(byte & kStartsEntry)) continue;  // a column
    const int form = byte >> 3 & 15;
    if (form >= kSameLine && form < kHasNumber) line += form - kSameLine;
    if (form >= kHasNumber && form < kNoLine) {
      uint32_t number = 0;
      for (int shift = 0, piece = kGoesOn; piece & kGoesOn && shift < 32; shift += 6) {
        number |= uint32_t((piece = next_byte()) & 63) << shift;
      }
      line += number & 1 ? -(number >> 1) : number >> 1;
    }
    if ((instruction_bytes -= 2 * ((byte & 7) + 1)) >= 0) continue;
    return form == kNoLine ? std::nullopt : std::optional<int>(line);
  }
  return std::nullopt;
}

}  // namespace gputime
