// Preloaded, this fails one allocation, mapping, thread start or file operation of the collector.
//
// FAULT_KIND is memory, thread or file. The operations of that kind are counted, and number
// FAULT_AT fails; with FAULT_LASTS, so do all later ones. A failure creates FAULT_LOG.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
}

namespace {

const char* kind = "";
long fault_at = 0, file_error = 0;
bool lasts = false;
std::atomic<long> count{0};
std::atomic<bool> collector_has_run{false};
std::atomic<bool> is_armed{true};

bool is_in(const char* module, void* address) {
  Dl_info place;
  return dladdr(address, &place) && std::strstr(place.dli_fname, module);
}

// The loader and the C library allocate on the collector's behalf, as for thread-local variables.
bool is_for_collector(void* caller) {
  if (is_in("collector", caller)) return collector_has_run = true;
  return collector_has_run && (is_in("/ld-linux", caller) || is_in("/libc.so", caller));
}

bool fails(const char* its_kind, void* caller, int error) {
  if (std::strcmp(kind, its_kind) != 0 || !is_for_collector(caller)) return false;
  const bool has_begun = count >= fault_at;
  if (!(has_begun ? lasts : is_armed && ++count == fault_at)) return false;
  if (!has_begun) close(open(std::getenv("FAULT_LOG"), O_WRONLY | O_CREAT, 0666));
  errno = error;
  return true;
}

template <class Function>
Function* next(Function*, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

decltype(&syscall) real_syscall;
decltype(&mmap) real_mmap;
decltype(&pthread_create) real_pthread_create;

__attribute__((constructor)) void read_settings() {
  real_syscall = next(syscall, "syscall");
  real_mmap = next(mmap, "mmap");
  real_pthread_create = next(pthread_create, "pthread_create");
  fault_at = std::atol(std::getenv("FAULT_AT"));
  file_error = std::atol(std::getenv("FAULT_ERRNO"));
  lasts = std::getenv("FAULT_LASTS");
  kind = std::getenv("FAULT_KIND");
}

}  // namespace

#define CALLER __builtin_return_address(0)
#define NO_MEMORY fails("memory", CALLER, ENOMEM)

extern "C" {

// The program calls this when the start-up is over.
void stop_counting_faults() { is_armed = false; }

void* malloc(size_t bytes) { return NO_MEMORY ? nullptr : __libc_malloc(bytes); }
void* calloc(size_t items, size_t bytes) {
  return NO_MEMORY ? nullptr : __libc_calloc(items, bytes);
}
void* realloc(void* old, size_t bytes) { return NO_MEMORY ? nullptr : __libc_realloc(old, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) {
  return NO_MEMORY ? nullptr : __libc_memalign(alignment, bytes);
}

void* mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return NO_MEMORY ? MAP_FAILED : real_mmap(at, bytes, protection, flags, file, offset);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  if (fails("thread", CALLER, EAGAIN)) return EAGAIN;
  return real_pthread_create(thread, attributes, body, argument);
}

int mkdir(const char* path, mode_t mode) {
  return fails("file", CALLER, file_error) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

long syscall(long number, ...) {
  va_list list;
  va_start(list, number);
  long words[6];
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  // Empty files that name a failure can still be made, as on a full disk.
  const char* const path = number == SYS_mknodat ? reinterpret_cast<char*>(words[1]) : "";
  const bool is_marker = std::strstr(path, "/unrecorded-") || std::strstr(path, "/write-error-");
  const bool uses_files = number == SYS_openat || number == SYS_mknodat || number == SYS_write ||
                          number == SYS_read || number == SYS_fcntl;
  if (uses_files && !is_marker && fails("file", CALLER, file_error)) return -1;
  return real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
}
