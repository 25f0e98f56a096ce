#include "code_reader.hpp"

#include <algorithm>
#include <cstring>

#include "line_table.hpp"
#include "os/utf8.hpp"

namespace gputime {
namespace {

constexpr uint8_t kStringIsCompact = 0x20, kStringIsAscii = 0x40;
constexpr uint64_t kMaxLetters = 400, kLargestTableBytes = 256 << 10;
constexpr int kBytecodeIn310 = 48;

// The allocator overwrites a freed object's reference count with null or with an address.
bool is_alive(Snapshot& memory, uint64_t object, uint64_t type) {
  const uint64_t count = memory.at(object);
  const bool is_address = count >> 32 && !(count >> 48);
  return count && !is_address && memory.at(object + kObjectType) == type;
}

// Keeps the end of a long string, since that is the most telling part of a path.
std::optional<std::string> read_string(const Interpreter& python, Snapshot& memory,
                                       uint64_t object) {
  const auto state = memory.at<uint8_t>(object + kStringState);
  const uint64_t count = memory.at(object + kObjectLength), kept = std::min(count, kMaxLetters);
  const uint64_t width = state >> 2 & 7;
  const int start = state & kStringIsAscii ? python.frames.ascii_text : python.frames.other_text;
  char letters[kMaxLetters * 4];
  if (!is_alive(memory, object, python.string_type) || !(state & kStringIsCompact) || width > 4 ||
      !memory.read(object + start + (count - kept) * width, letters, kept * width)) {
    return std::nullopt;
  }
  char text[kMaxLetters * kMaxUtf8Bytes], *end = text;
  for (uint64_t place = 0; place < kept; ++place) {
    uint32_t letter = 0;
    std::memcpy(&letter, letters + place * width, width);
    if (letter) end = write_utf8(end, letter);
  }
  return std::string(text, end);
}

std::optional<int> line_change(const Interpreter& python, Snapshot& memory, uint64_t table,
                               int64_t instruction_bytes) {
  const uint64_t bytes = std::min(memory.at(table + kObjectLength), kLargestTableBytes);
  uint8_t buffer[64];
  uint64_t taken = 0;
  const auto next_byte = [&]() -> int {
    const uint64_t place = taken % sizeof buffer;
    if (taken >= bytes) return -1;
    if (!place && !memory.read(table + kBytesContent + taken, buffer,
                               std::min(sizeof buffer, bytes - taken))) {
      return -1;
    }
    return ++taken, buffer[place];
  };
  return python.frames.minor == 10 ? line_in_3_10(next_byte, instruction_bytes)
                                   : line_from_3_11(next_byte, instruction_bytes);
}

}  // namespace

std::optional<ReadCode> read_code(const Interpreter& python, Snapshot& memory,
                                  CodePosition position) {
  const PythonLayout& layout = python.frames;
  const auto [code, instruction_bytes] = position;
  if (!is_alive(memory, code, python.code_type)) return std::nullopt;

  const bool is_inline = layout.code_instructions >= 0;
  const uint64_t holder = is_inline ? code : memory.at(code + kBytecodeIn310);
  const uint64_t bytecode = holder + (is_inline ? layout.code_instructions : kBytesContent);
  const uint64_t bytecode_bytes = memory.at(holder + kObjectLength) * (is_inline ? 2 : 1);
  const uint64_t table = memory.at(code + layout.code_line_table);
  auto file = read_string(python, memory, memory.at(code + layout.code_file));
  auto function = read_string(python, memory, memory.at(code + layout.code_name));
  if (uint64_t(instruction_bytes) >= bytecode_bytes || !file || !function ||
      !is_alive(memory, table, python.bytes_type)) {
    return std::nullopt;
  }

  ReadCode found{};
  found.frame.file = std::move(*file), found.frame.function = std::move(*function);
  if (const auto change = line_change(python, memory, table, instruction_bytes)) {
    found.frame.line =
        std::max<int>(0, memory.at<uint32_t>(code + layout.code_first_line) + *change);
  }
  found.is_resumable = memory.at<int>(code + python.threads.code_flags) & kResumableCodeFlags;
  const int opcode = memory.at<uint8_t>(bytecode + instruction_bytes);
  found.has_returned =
      opcode == python.threads.return_opcode || opcode == python.threads.other_return_opcode;
  return found;
}

}  // namespace gputime
