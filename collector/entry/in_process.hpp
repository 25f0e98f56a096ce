// Recording that begins inside a running program, with no launcher.
#pragma once

#include <cstdint>

#include "session/settings.hpp"

#define GPUTIME_ENTRY extern "C" __attribute__((visibility("default")))

namespace gputime {

// There is one such recording at a time.
enum class Holder { kProgram, kAttach };
bool take_turn(Holder holder);
void end_turn();

// Opens the recording window. Returns null, or why CUDA cannot be traced.
const char* begin_recording(const char* profile, const char* launcher, const char* cupti,
                            int64_t origin_unix_ns, Stacks stacks = Stacks::kPython);

}  // namespace gputime
