// Keeps our file descriptors apart from the program's. A program may close all descriptors at any
// moment, and its next file then gets a number that we took for ours. It may also use them all up.
//
// So files are opened only on threads that have a descriptor table of their own. Threads that call
// CUDA need the program's table, and hand their file operations to the file thread.
//
// System calls are made directly, because a preloaded library that tracks descriptors by number
// would take ours for the program's.
#pragma once

#include <sys/stat.h>

#include <type_traits>

namespace gputime::os {

// Gives the calling thread an empty table of its own, unless the system refuses.
void leave_shared_descriptors() noexcept;
bool has_own_descriptors() noexcept;

// Runs the operation on a thread with its own table if there is one, and otherwise on this thread.
void run_with_own_descriptors(void (*operation)(void*), void* argument) noexcept;

// `operation` returns an error number, and must not allocate or throw.
template <class Operation>
int with_own_descriptors(Operation operation) noexcept {
  int error = 0;
  auto call = [&] { error = operation(); };
  run_with_own_descriptors([](void* each) { (*static_cast<decltype(call)*>(each))(); }, &call);
  return error;
}

// Where the table has to be shared, a descriptor moves to a high number, which the program's next
// files will not get, and each use first checks that the number still names the same file.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  // Returns 0, or an error number.
  int open(const char* path, int flags) noexcept;
  void adopt(int number) noexcept;
  void close() noexcept;

  int number() noexcept;  // -1 if it is not open, or the program has closed it
  bool is(const struct stat& file) const noexcept {
    return file.st_dev == device_ && file.st_ino == inode_;
  }

 private:
  void take(int number, const struct stat& file) noexcept;

  int number_ = -1;
  bool is_shared_ = false;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace gputime::os
