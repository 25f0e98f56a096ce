// glibc allocates a loaded library's thread-local storage at each thread's first use of it, and
// ends the process if it cannot. Throwing an exception is such a use.
//
// This file is compiled with TLS descriptors. One of those makes the loader put all of the
// library's storage in the room that every thread already has, if it fits, so keep that storage to
// a few words. The initial-exec model would do the same, but fails to load where there is no room.
#include <cstdlib>

#include "os/os.hpp"

namespace gputime::os {
namespace {

// More than the C++ runtime's reserve for exceptions, which it allocates as the library loads.
constexpr size_t kProbeBytes = 96 << 10;

thread_local volatile bool is_touched;

// Not inlined, because older loaders overwrite vector registers while they resolve a descriptor.
__attribute__((noinline)) void touch_storage() { is_touched = true; }

}  // namespace

bool prepare_thread() noexcept {
  void* volatile probe = std::malloc(kProbeBytes);
  if (!probe) return false;
  std::free(probe);
  touch_storage();
  return true;
}

}  // namespace gputime::os
