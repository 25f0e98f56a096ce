#include "stacks/python_stacks.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "os/os.hpp"
#include "os/utf8.hpp"
#include "stacks/python_layout.hpp"

namespace gputime {

namespace {

constexpr uint8_t kStringIsCompact = 0x20, kStringIsAscii = 0x40;
constexpr uint8_t kFirstInternalOwner = 3;  // frames that the interpreter makes for itself
constexpr uintptr_t kReferenceTags = 3;

constexpr size_t kMaxFrames = 256;  // the innermost are kept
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

bool ends_with(const Letters& letters, std::string_view end) {
  if (letters.count < end.size()) return false;
  const char* letter = letters.bytes + (letters.count - end.size()) * letters.width;
  return std::all_of(end.begin(), end.end(), [&](char wanted) {
    return *std::exchange(letter, letter + letters.width) == wanted;
  });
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

// While it shuts down, the interpreter frees the frames of threads that are still running.
bool PythonStacks::is_running() const { return layout_ && is_initialized_(); }

PythonStacks::Captured PythonStacks::capture(ThreadState& thread, uint64_t root) const {
  if (!is_running()) return {root, false};
  Frame frames[kMaxFrames];
  size_t count = read_frames(frames, kMaxFrames);
  if (thread.operator_depth) count = drop_operator_hook(frames, count);
  uint64_t stack = chain(frames, count, root);
  if (!count || thread.recorder.seen_stacks.contains(stack)) return {stack, false};

  if (recognise_pytorch(frames, count)) stack = chain(frames, count, root);
  for (size_t place = count; place-- > 0;) {
    describe(thread, frames[place], place + 1 < count ? frames[place + 1].with_layer : root);
  }
  return {stack, true};
}

// Returns how many frames are left. A launch then has the same stack as when it is not watched.
size_t PythonStacks::drop_operator_hook(Frame* frames, size_t count) const {
  const auto is_in = [&](size_t place, std::string_view file) {
    return ends_with(letters_of(field(frames[place].code, layout_->code_file), *layout_), file);
  };
  size_t kept = 0;
  for (size_t place = 0; place < count; ++place) {
    if (!is_in(place, "operator_hook.py")) {
      frames[kept++] = frames[place];
      continue;
    }
    if (kept && is_in(kept - 1, "_ops.py")) --kept;  // through which the hook calls the operator
    for (const char* wrapper : {"eval_frame.py", "_compile.py"}) {  // which PyTorch puts around it
      if (place + 1 < count && is_in(place + 1, wrapper)) ++place;
    }
  }
  return kept;
}

// Gives each frame its stack, and returns the innermost. In a backward pass, which has a root, it
// first drops the frames that called backward(): the root stands for those.
uint64_t PythonStacks::chain(Frame* frames, size_t& count, uint64_t root) const {
  const uint64_t layer_call = layer_call_, backward_call = backward_call_;
  for (size_t place = 0; root != kNoStack && place < count; ++place) {
    if (frames[place].identity == backward_call) count = place;
  }
  uint64_t stack = root;
  for (size_t place = count; place-- > 0;) {
    Frame& frame = frames[place];
    frame.stack = stack = stack_id(stack, mix(frame.identity, frame.instruction_bytes));
    if (const char* layer = frame.identity == layer_call ? self_of(frame) : nullptr) {
      stack = stack_id(stack, mix(field<uintptr_t>(layer, kObjectType), uintptr_t(layer)));
    }
    frame.with_layer = stack;
  }
  return stack;
}

// Looks for the two functions of PyTorch's that matter here. Returns whether one is newly found.
bool PythonStacks::recognise_pytorch(const Frame* frames, size_t count) const {
  bool is_found = false;
  const auto look_for = [&](std::atomic<uint64_t>& known, const char* file, const char* function) {
    for (const Frame* frame = frames; !known && frame != frames + count; ++frame) {
      if (ends_with(letters_of(field(frame->code, layout_->code_name), *layout_), function) &&
          ends_with(letters_of(field(frame->code, layout_->code_file), *layout_), file)) {
        known = frame->identity;
        is_found = true;
      }
    }
  };
  look_for(layer_call_, "module.py", "_wrapped_call_impl");
  look_for(backward_call_, "graph.py", "_engine_run_backward");
  return is_found;
}

const char* PythonStacks::self_of(const Frame& frame) const {
  return reinterpret_cast<const char*>(field<uintptr_t>(frame.state, layout_->frame_locals) &
                                       ~kReferenceTags);
}

std::vector<PyObject*> PythonStacks::running_layers() const {
  Frame frames[kMaxFrames];
  std::vector<PyObject*> layers;
  for (size_t place = is_running() ? read_frames(frames, kMaxFrames) : 0; place-- > 0;) {
    if (const char* layer =
            frames[place].identity == layer_call_ ? self_of(frames[place]) : nullptr)
      layers.push_back(reinterpret_cast<PyObject*>(const_cast<char*>(layer)));
  }
  return layers;
}

const char* PythonStacks::class_name(const void* object) {
  return field(field(static_cast<const char*>(object), kObjectType), kTypeName);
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
    frames[count++] = {frame,    code,    identity(code), std::max(instruction_bytes, -1),
                       kNoStack, kNoStack};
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
  if (frame.with_layer != frame.stack && !seen.contains(frame.with_layer)) {
    const char* const layer = self_of(frame);
    const FrameSeen event{frame.with_layer, frame.stack, uintptr_t(layer),
                          kNull32,          0,           FrameKind::kLayer};
    if (thread.emit(event, class_name(layer))) seen.add(frame.with_layer);
  }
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
