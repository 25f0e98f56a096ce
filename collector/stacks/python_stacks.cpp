#include "stacks/python_stacks.hpp"

#include <algorithm>
#include <cstdio>

#include "os/os.hpp"
#include "os/utf8.hpp"
#include "stacks/python_layout.hpp"

namespace gputime {

namespace {

constexpr uint8_t kStringIsCompact = 0x20, kStringIsAscii = 0x40;
constexpr uint8_t kFirstInternalOwner = 3;  // frames that the interpreter makes for itself
constexpr uintptr_t kReferenceTags = 3;

constexpr size_t kMaxFrames = 192;  // the innermost are kept
constexpr size_t kMaxLetters = 400, kLineTableBytesHashed = 256;

template <class Value = const char*>
Value field(const char* object, int offset) {
  Value value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

struct Letters {
  const char* bytes = nullptr;
  size_t count = 0, width = 1;
};

// Keeps the end of a long string, since that is the most telling part of a path.
Letters letters_of(const char* string, const PythonLayout& layout) {
  const auto state = field<uint8_t>(string, kStringState);
  if (!(state & kStringIsCompact)) return {};
  const size_t count = field<size_t>(string, kObjectLength), width = state >> 2 & 7;
  const size_t kept = std::min(count, kMaxLetters);
  const char* start = string + (state & kStringIsAscii ? layout.ascii_text : layout.other_text);
  return {start + (count - kept) * width, kept, width};
}

char* write_letters(char* out, const Letters& letters) {
  for (size_t place = 0; place < letters.count; ++place) {
    uint32_t letter = 0;
    std::memcpy(&letter, letters.bytes + place * letters.width, letters.width);
    if (letter) out = write_utf8(out, letter);
  }
  return out;
}

uint64_t mix_bytes(uint64_t hash, const char* bytes, size_t count) {
  for (; count >= 8; count -= 8, bytes += 8) hash = mix(hash, field<uint64_t>(bytes, 0));
  uint64_t rest = 0;
  if (count) std::memcpy(&rest, bytes, count);
  return mix(hash, rest);
}

template <class Function>
void find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(os::find_symbol(nullptr, name));
}

}  // namespace

void PythonStacks::find_interpreter(Health& health) {
  const char* (*get_version)();
  find(get_version, "Py_GetVersion");
  if (!get_version) return;
  find(is_initialized_, "Py_IsInitialized");
  find(this_thread_state_, "PyGILState_GetThisThreadState");
  find(line_at_, "PyCode_Addr2Line");
  code_type_ = os::find_symbol(nullptr, "PyCode_Type");

  // Free-threaded, debug, alpha and beta builds lay their structs out otherwise.
  const std::string_view version = get_version();
  int minor = 0;
  char after = 0;
  std::sscanf(version.data(), "3.%d.%*d%c", &minor, &after);
  const bool is_plain = after != 'a' && after != 'b' &&
                        !os::find_symbol(nullptr, "_Py_DecRefShared") &&
                        !os::find_symbol(nullptr, "_Py_NegativeRefcount");
  if (is_plain && is_initialized_ && this_thread_state_ && line_at_ && code_type_) {
    for (const PythonLayout& layout : kPythonLayouts) {
      if (layout.minor == minor) layout_ = &layout;
    }
  }
  if (!layout_)
    health.note(Note::kUnknownPython, std::string(version.substr(0, version.find(" ("))));
}

uint64_t PythonStacks::capture(ThreadState& thread) const {
  // While it shuts down, the interpreter frees the frames of threads that are still running.
  if (!layout_ || !is_initialized_()) return kNoStack;
  Frame frames[kMaxFrames];
  const size_t count = read_frames(frames, kMaxFrames);
  uint64_t stack = kNoStack;
  for (size_t place = count; place-- > 0;) {
    Frame& frame = frames[place];
    frame.stack = stack = stack_id(stack, mix(identity(frame.code), frame.instruction_bytes));
  }
  if (count && !thread.recorder.seen_stacks.contains(stack)) {
    for (size_t place = count; place-- > 0;) {
      describe(thread, frames[place], place + 1 < count ? frames[place + 1].stack : kNoStack);
    }
  }
  return stack;
}

size_t PythonStacks::read_frames(Frame* frames, size_t most) const {
  const PythonLayout& layout = *layout_;
  const char* holder = this_thread_state_();
  if (holder && layout.thread_c_frame >= 0) holder = field(holder, layout.thread_c_frame);
  size_t count = 0;
  for (const char* frame = holder ? field(holder, layout.current_frame) : nullptr;
       frame && count < most; frame = field(frame, layout.frame_previous)) {
    if (layout.frame_owner >= 0 &&
        field<uint8_t>(frame, layout.frame_owner) >= kFirstInternalOwner) {
      continue;
    }
    const auto* code =
        reinterpret_cast<const char*>(field<uintptr_t>(frame, layout.frame_code) & ~kReferenceTags);
    if (!code || field<const void*>(code, kObjectType) != code_type_) continue;
    const int instruction_bytes =
        layout.code_instructions < 0
            ? 2 * field<int>(frame, layout.frame_instruction)
            : field(frame, layout.frame_instruction) - (code + layout.code_instructions);
    frames[count++] = {code, std::max(instruction_bytes, -1), kNoStack};
  }
  return count;
}

// Returns a hash of a code object. Its address is not enough, because Python soon reuses it.
uint64_t PythonStacks::identity(const char* code) const {
  const PythonLayout& layout = *layout_;
  uint64_t hash = mix(0, reinterpret_cast<uintptr_t>(code));
  if (layout.code_version >= 0) {
    if (const auto version = field<uint32_t>(code, layout.code_version)) return mix(hash, version);
  }
  for (const int offset : {layout.code_file, layout.code_name}) {
    const Letters letters = letters_of(field(code, offset), layout);
    hash = mix_bytes(hash, letters.bytes, letters.count * letters.width);
  }
  const char* const table = field(code, layout.code_line_table);
  const auto table_bytes = field<size_t>(table, kObjectLength);
  hash = mix(mix(hash, table_bytes), field<int>(code, layout.code_first_line));
  return mix_bytes(hash, table + kBytesContent, std::min(table_bytes, kLineTableBytesHashed));
}

void PythonStacks::describe(ThreadState& thread, const Frame& frame, uint64_t parent) const {
  SeenStacks& seen = thread.recorder.seen_stacks;
  if (seen.contains(frame.stack)) return;
  char text[2 * kMaxLetters * kMaxUtf8Bytes + 1];
  char* end = write_letters(text, letters_of(field(frame.code, layout_->code_file), *layout_));
  std::replace(text, end, os::kFolderSeparator, '/');  // profiles have one kind of path
  const uint32_t file_bytes = end - text;
  end = write_letters(end, letters_of(field(frame.code, layout_->code_name), *layout_));
  const int line = line_at_(frame.code, frame.instruction_bytes);
  const FrameSeen event{frame.stack, parent, kNull64, line > 0 ? line : kNull32, file_bytes};
  if (thread.emit(event, {text, static_cast<size_t>(end - text)})) seen.add(frame.stack);
}

}  // namespace gputime
