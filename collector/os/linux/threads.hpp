// What the Linux files share about threads.
#pragma once

#include <pthread.h>

#include <cstddef>

namespace gputime::os {

constexpr size_t kSmallStackBytes = 256 << 10;

// Starts a joinable thread that blocks every signal. Throws as `start_thread` does.
pthread_t spawn_thread(size_t stack_bytes, void* (*body)(void*), void* argument);

}  // namespace gputime::os
