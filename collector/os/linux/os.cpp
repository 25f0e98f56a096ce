#include "os/os.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <memory>
#include <new>
#include <thread>

namespace gputime::os {

const char kFolderSeparator = '/';
const LibraryNames kLibraries{
    "libcupti", "libcuda.so.1", "libnvidia-ml.so.1", {"libnvperf_host.so", "libnvperf_target.so"}};

namespace {

constexpr uint64_t kSecond = 1'000'000'000;

uint64_t read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// Opened for one operation, so a program that closes all descriptors does us no harm.
class File {
 public:
  File(const std::string& path, int flags) : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  File(const File&) = delete;
  ~File() {
    if (fd_ >= 0) close(fd_);
  }
  int fd() const { return fd_; }

 private:
  int fd_;
};

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

uint64_t now_ns() { return read_clock(CLOCK_MONOTONIC); }
uint64_t unix_ns() { return read_clock(CLOCK_REALTIME); }

uint64_t process_start_ns() {
  // The start time is the 20th field after the name, which may itself hold spaces and brackets.
  const std::string stat = read_file("/proc/self/stat");
  size_t at = stat.rfind(')');
  for (int field = 0; field < 20 && at != std::string::npos; ++field) at = stat.find(' ', at + 1);
  if (at == std::string::npos) return 0;
  const uint64_t started = strtoull(&stat[at], nullptr, 10) * (kSecond / sysconf(_SC_CLK_TCK));
  const uint64_t age = read_clock(CLOCK_BOOTTIME) - started;
  const uint64_t now = now_ns();
  return age < now ? now - age : 0;
}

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

std::vector<std::string> command_line() {
  const std::string line = read_file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (size_t at = 0; at < line.size(); at += words.back().size() + 1) {
    words.emplace_back(line.c_str() + at);
  }
  return words;
}

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

int make_folder(const std::string& path) { return mkdir(path.c_str(), 0777) == 0 ? 0 : errno; }

int create_file(const std::string& path) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL);
  return file.fd() >= 0 ? 0 : errno;
}

int append_to_file(const std::string& path, std::string_view bytes) {
  const File file(path, O_WRONLY | O_APPEND);
  if (file.fd() < 0) return errno;
  while (!bytes.empty()) {
    const ssize_t written = write(file.fd(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

FolderSize measure_folder(const std::string& path) {
  FolderSize size;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    const std::string inner = path + '/' + entry->d_name;
    struct stat status;
    if (name == "." || name == ".." || lstat(inner.c_str(), &status) != 0) continue;
    size.subfolders += S_ISDIR(status.st_mode);
    size.bytes += S_ISDIR(status.st_mode) ? measure_folder(inner).bytes : status.st_size;
  }
  return size;
}

std::string read_file(const std::string& path, size_t most_bytes) {
  const File file(path, O_RDONLY);
  std::string bytes(most_bytes, '\0');
  const ssize_t count = file.fd() < 0 ? 0 : read(file.fd(), bytes.data(), bytes.size());
  bytes.resize(count > 0 ? count : 0);
  return bytes;
}

bool matches(const std::string& pattern, const std::string& text) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB)) return false;
  const bool is_found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return is_found;
}

void* open_library(const std::string& path, std::string& error) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) error = dlerror();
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

void start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited;
  std::thread([name, body = std::move(body)] {
    prctl(PR_SET_NAME, name);
    body();
  }).detach();
}

void at_exit(void (*handler)()) { std::atexit(handler); }

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

ThreadExitHook::ThreadExitHook(void (*function)(void*)) { pthread_key_create(&key_, function); }
void ThreadExitHook::set(void* value) const { pthread_setspecific(key_, value); }

}  // namespace gputime::os
