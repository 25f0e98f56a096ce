#include "os/os.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <regex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <new>

namespace gputime::os {

const char kFolderSeparator = '/';
const LibraryNames kLibraries{
    "libcupti", "libcuda.so.1", "libnvidia-ml.so.1", {"libnvperf_host.so", "libnvperf_target.so"}};

namespace {

constexpr uint64_t kSecond = 1'000'000'000;

constexpr size_t kLargestLibraryBytes = 128 << 20;  // of those that we load

uint64_t read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

uint64_t now_ns() { return read_clock(CLOCK_MONOTONIC); }
uint64_t unix_ns() { return read_clock(CLOCK_REALTIME); }

uint32_t process_id() { return getpid(); }
uint32_t parent_process_id() { return getppid(); }
uint32_t thread_id() { return syscall(SYS_gettid); }
uint32_t truncated_thread_handle() { return pthread_self(); }

std::string thread_name() {
  char name[17] = {};
  prctl(PR_GET_NAME, name);
  return name;
}

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

void copy_variable(const char* name, char* value, size_t bytes) noexcept {
  const char* const found = std::getenv(name);
  std::strcpy(value, found && std::strlen(found) < bytes ? found : "");
}

bool matches(const std::string& pattern, const std::string& text) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB)) return false;
  const bool is_found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return is_found;
}

void* open_library(const std::string& path, std::string& error) {
  errno = 0;
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library) return library;
  const bool lacked_memory = errno == ENOMEM;
  const char* const reason = dlerror();
  // The loader's messages do not mention memory, and read as if the library were at fault.
  if (lacked_memory || !reason ||
      (std::strstr(reason, "failed to map") && !has_address_space(kLargestLibraryBytes)))
    throw std::bad_alloc();
  error = reason;
  return library;
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

std::string find_loaded_library(std::string_view name_prefix) {
  struct Search {
    std::string_view prefix, found;
  } search{name_prefix, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* data) -> int {
        auto& search = *static_cast<Search*>(data);
        const std::string_view path = module->dlpi_name;
        if (path.substr(path.rfind('/') + 1, search.prefix.size()) != search.prefix) return 0;
        search.found = path;
        return 1;
      },
      &search);
  return std::string(search.found);
}

size_t return_addresses(uintptr_t* addresses, size_t most) {
  struct Walk {
    uintptr_t *next, *end;
  } walk{addresses, addresses + most};
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& walk = *static_cast<Walk*>(data);
        if (const uintptr_t address = _Unwind_GetIP(frame)) *walk.next++ = address;
        return walk.next < walk.end ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.next - addresses;
}

CodePlace locate_code(uintptr_t address) {
  Dl_info symbol;
  void* found = nullptr;
  if (!dladdr1(reinterpret_cast<void*>(address), &symbol, &found, RTLD_DL_LINKMAP)) return {};
  const auto& module = *static_cast<link_map*>(found);
  char path[PATH_MAX];
  const bool is_known = realpath(*module.l_name ? module.l_name : "/proc/self/exe", path);
  return {is_known ? path : module.l_name, address - module.l_addr};
}

void* reserve_memory(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

void release_memory(void* memory, size_t bytes) { munmap(memory, bytes); }

bool has_address_space(size_t bytes) {
  void* const memory =
      mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

void at_exit(void (*handler)()) {
  if (std::atexit(handler) != 0) throw std::bad_alloc();
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  if (pthread_atfork(before, in_parent, in_child) != 0) throw std::bad_alloc();
}

}  // namespace gputime::os
