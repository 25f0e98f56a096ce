// Where CPython keeps what a stack needs. A test compares each row with that release's headers.
#pragma once

namespace gputime {

// Byte offsets into CPython's structs on 64-bit systems; -1 where a release has no such field.
struct PythonLayout {
  int minor;
  int thread_c_frame, current_frame;  // the second is in the C frame where there is one
  int frame_previous, frame_code, frame_instruction, frame_owner, frame_locals;
  int code_file, code_name, code_line_table, code_first_line, code_version, code_instructions;
  int ascii_text, other_text;
};

constexpr PythonLayout kPythonLayouts[] = {
    {10, -1, 24, 24, 32, 96, -1, 352, 104, 112, 120, 40, -1, -1, 48, 72},
    {11, 56, 8, 48, 32, 56, 69, 72, 112, 128, 136, 72, -1, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 72, 112, 128, 136, 68, 92, 192, 40, 56},
    {13, -1, 72, 8, 0, 56, 70, 72, 112, 128, 136, 68, 92, 200, 40, 56},
    {14, -1, 72, 8, 0, 56, 74, 80, 112, 128, 136, 68, 92, 208, 40, 56},
    {15, -1, 72, 8, 0, 56, 74, 80, 112, 128, 136, 68, 92, 208, 40, 56},
};

// These are the same in every release.
constexpr int kObjectType = 8, kObjectLength = 16, kTypeName = 24;
constexpr int kStringState = 32, kBytesContent = 32;

}  // namespace gputime
