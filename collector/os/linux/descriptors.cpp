#include "os/linux/descriptors.hpp"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "os/linux/threads.hpp"
#include "os/os.hpp"

namespace gputime::os {
namespace {

// From Linux 5.9, and so not in the headers of glibc 2.28.
constexpr long kCloseRange = 436;
constexpr unsigned kCloseRangeUnshare = 2;

constexpr int kTries = 100;

// The threads that have their own table: the file thread and the log's writer. These are not
// thread-local variables, because a thread with no memory left must be able to ask.
std::atomic<pthread_t> own_table_threads[2];

struct FileThread {
  std::atomic<uint32_t> pid{0};  // 0 while there is no thread; a forked child has none either
  pthread_t thread;
  std::mutex turn;
  sem_t asked, done;
  void (*operation)(void*);  // null ends the thread
  void* argument;
} file_thread;

void wait_for(sem_t& semaphore) {
  int cancel_state;  // a cancelled thread would take the operation's stack away
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  while (sem_wait(&semaphore) != 0) continue;
  pthread_setcancelstate(cancel_state, nullptr);
}

void* serve_file_operations(void*) {
  prctl(PR_SET_NAME, "gputime-files");
  leave_shared_descriptors();
  for (;;) {
    sem_post(&file_thread.done);
    wait_for(file_thread.asked);
    if (!file_thread.operation) return nullptr;
    file_thread.operation(file_thread.argument);
  }
}

// Returns a number above that of every descriptor in this thread's table. It overwrites number 0.
long table_size() {
  syscall(SYS_close, 0);
  char status[1024] = {};
  const long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY);
  if (file >= 0) syscall(SYS_read, file, status, sizeof status - 1);
  if (const char* const field = std::strstr(status, "FDSize:")) return std::atol(field + 7);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_max, 1024, 1 << 20);
}

bool make_empty_table() {
  if (syscall(kCloseRange, 0u, ~0u, kCloseRangeUnshare) == 0) return true;
  // Filters forbid unshare because it also makes namespaces, and some kill the caller.
  if (prctl(PR_GET_SECCOMP) > 0 || syscall(SYS_unshare, CLONE_FILES) != 0) return false;
  // A copy would keep the program's pipes and sockets open after the program has closed them.
  for (long number = table_size(); number-- > 0;) syscall(SYS_close, number);
  return true;
}

int high_number() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(limit.rlim_cur, 1024) / 8 * 7;
}

}  // namespace

void leave_shared_descriptors() noexcept {
  if (!make_empty_table()) return;
  for (auto& each : own_table_threads) {
    pthread_t none{};
    if (each.compare_exchange_strong(none, pthread_self())) return;
  }
}

bool has_own_descriptors() noexcept {
  return file_thread.pid == process_id() &&
         std::count(std::begin(own_table_threads), std::end(own_table_threads), pthread_self());
}

void start_file_thread() {
  for (auto& each : own_table_threads) each = pthread_t{};
  new (&file_thread.turn) std::mutex;  // it may have been locked when this process was forked
  sem_init(&file_thread.asked, 0, 0);
  sem_init(&file_thread.done, 0, 0);
  file_thread.thread = spawn_thread(kSmallStackBytes, serve_file_operations, nullptr);
  wait_for(file_thread.done);
  file_thread.pid = process_id();
  if (own_table_threads[0] == pthread_t{}) stop_file_thread();  // it would protect nothing
}

void stop_file_thread() noexcept {
  if (file_thread.pid != process_id()) return;
  const std::lock_guard lock(file_thread.turn);
  file_thread.pid = 0;
  file_thread.operation = nullptr;
  sem_post(&file_thread.asked);
  pthread_join(file_thread.thread, nullptr);
}

void run_with_own_descriptors(void (*operation)(void*), void* argument) noexcept {
  if (file_thread.pid != process_id() || has_own_descriptors()) return operation(argument);
  const std::lock_guard lock(file_thread.turn);
  if (!file_thread.pid) return operation(argument);
  file_thread.operation = operation;
  file_thread.argument = argument;
  sem_post(&file_thread.asked);
  wait_for(file_thread.done);
}

int Descriptor::open(const char* path, int flags) noexcept {
  close();
  const auto open_number = [&] { return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC); };
  if (has_own_descriptors()) {
    const int opened = open_number();
    if (opened < 0) return errno;
    adopt(opened);
    return 0;
  }
  // The file is identified by its path, since the number may be the program's by the time we look.
  for (int tries = 0; tries < kTries; ++tries) {
    struct stat file;
    if (stat(path, &file) != 0) return errno;
    const int opened = open_number();
    if (opened < 0) return errno;
    take(opened, file);
    if (number() >= 0) return 0;
  }
  return EBADF;
}

void Descriptor::adopt(int number) noexcept {
  close();
  struct stat file;
  if (syscall(SYS_fstat, number, &file) == 0) take(number, file);
}

void Descriptor::take(int opened, const struct stat& file) noexcept {
  number_ = opened;
  is_shared_ = !has_own_descriptors();
  device_ = file.st_dev;
  inode_ = file.st_ino;
  if (!is_shared_ || number() < 0) return;
  const int high = syscall(SYS_fcntl, opened, F_DUPFD_CLOEXEC, high_number());
  if (high < 0) return;
  close();
  number_ = high;
  if (number() < 0) syscall(SYS_close, high);  // we had copied a file of the program's
}

void Descriptor::close() noexcept {
  if (number() >= 0) syscall(SYS_close, std::exchange(number_, -1));
}

int Descriptor::number() noexcept {
  struct stat file;
  if (number_ >= 0 && is_shared_ && (syscall(SYS_fstat, number_, &file) != 0 || !is(file)))
    number_ = -1;
  return number_;
}

}  // namespace gputime::os
