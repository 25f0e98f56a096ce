#include "os/linux/threads.hpp"

#include <link.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>

#include <cerrno>
#include <cstdlib>
#include <new>
#include <system_error>

#include "os/linux/descriptors.hpp"
#include "os/os.hpp"

namespace gputime::os {
namespace {

// The default follows `ulimit -s`, which Fortran programs raise to gigabytes.
constexpr size_t kLargeStackBytes = 8 << 20;

// glibc takes the program's thread-local variables out of each thread's stack.
size_t thread_local_bytes() {
  size_t bytes = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* sum) {
        for (int index = 0; index < module->dlpi_phnum; ++index) {
          const auto& segment = module->dlpi_phdr[index];
          if (segment.p_type == PT_TLS) *static_cast<size_t*>(sum) += segment.p_memsz;
        }
        return 0;
      },
      &bytes);
  return bytes;
}

struct ThreadStart {
  const char* name;
  std::function<void()>& body;
  ThreadKind kind;
  bool is_prepared = false;
  sem_t answered{};
};

void* run_thread(void* argument) {
  auto& start = *static_cast<ThreadStart*>(argument);
  prctl(PR_SET_NAME, start.name);
  const bool is_prepared = start.is_prepared = prepare_thread();
  if (is_prepared && start.kind == ThreadKind::kFilesOnly) leave_shared_descriptors();
  const std::function<void()> body = std::move(start.body);
  sem_post(&start.answered);
  if (is_prepared) body();
  return nullptr;
}

}  // namespace

pthread_t spawn_thread(size_t stack_bytes, void* (*body)(void*), void* argument) {
  stack_bytes += thread_local_bytes();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  errno = 0;
  const int error = pthread_create(&thread, &attributes, body, argument);
  const bool lacked_memory = errno == ENOMEM;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (!error) return thread;
  // pthread_create gives EAGAIN for a lack of memory too.
  if (lacked_memory || !has_address_space(stack_bytes + kSmallStackBytes) || !prepare_thread())
    throw std::bad_alloc();
  throw std::system_error(error, std::generic_category());
}

void start_thread(const char* name, std::function<void()> body, ThreadKind kind) {
  ThreadStart start{name, body, kind};
  sem_init(&start.answered, 0, 0);
  const size_t stack_bytes = kind == ThreadKind::kFilesOnly ? kSmallStackBytes : kLargeStackBytes;
  pthread_detach(spawn_thread(stack_bytes, run_thread, &start));
  while (sem_wait(&start.answered) != 0) continue;
  if (!start.is_prepared) throw std::bad_alloc();
}

ThreadSlot::ThreadSlot(void (*at_thread_end)(void*)) noexcept
    : exists_(pthread_key_create(&key_, at_thread_end) == 0) {}
void* ThreadSlot::get() const noexcept { return pthread_getspecific(key_); }
bool ThreadSlot::set(void* value) const noexcept { return pthread_setspecific(key_, value) == 0; }

}  // namespace gputime::os
