#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "os/linux/descriptors.hpp"
#include "os/linux/file_service.hpp"
#include "os/os.hpp"

namespace gputime::os {
namespace {

// What a process gets after setuid, chroot or a change of its mounts.
bool is_out_of_reach(int error) {
  return error == EACCES || error == EPERM || error == EROFS || error == ENOENT;
}

int open_to_append(Descriptor& file, const char* path) {
  const int error = file.open(path, O_WRONLY | O_APPEND);
  return is_out_of_reach(error) ? ask_launcher(FileRequest::kAppend, path, error, &file) : error;
}

int append(Descriptor& file, const char* path, std::string_view bytes) {
  for (int openings = 0; !bytes.empty();) {
    if (file.number() < 0) {
      if (const int error = ++openings > 100 ? EBADF : open_to_append(file, path)) return error;
    }
    const long written = syscall(SYS_write, file.number(), bytes.data(), bytes.size());
    const int error = written < 0 ? errno : 0;
    if (error && error != EINTR && file.number() >= 0) return error;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

// Whether the path still leads to the open file, as far as this process can tell.
bool is_current(Descriptor& file, const char* path) {
  struct stat status;
  if (stat(path, &status) == 0) return file.is(status);
  return syscall(SYS_fstat, file.number(), &status) == 0 && status.st_nlink > 0;
}

std::vector<std::string> names_in(const std::string& path) {
  std::vector<std::string> names;
  Descriptor folder;
  if (folder.open(path.c_str(), O_RDONLY | O_DIRECTORY)) return names;
  alignas(dirent64) char entries[8192];
  for (long bytes;
       (bytes = syscall(SYS_getdents64, folder.number(), entries, sizeof entries)) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(entries + at);
      names.emplace_back(entry->d_name);
      at += entry->d_reclen;
    }
  }
  return names;
}

}  // namespace

int make_folder(const std::string& path) {
  const int error = mkdir(path.c_str(), 0777) == 0 ? 0 : errno;
  if (!is_out_of_reach(error)) return error;
  return with_own_descriptors(
      [&] { return ask_launcher(FileRequest::kMakeFolder, path.c_str(), error); });
}

int create_file(const char* path) noexcept {
  // This needs no descriptor, but some file systems lack it.
  if (syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | 0666, 0) == 0) return 0;
  if (errno == EEXIST) return EEXIST;
  return with_own_descriptors([&] {
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const int number = syscall(SYS_openat, AT_FDCWD, path, flags, 0666);
    if (number < 0)
      return errno == EEXIST ? EEXIST : ask_launcher(FileRequest::kCreate, path, errno);
    struct stat created, opened;
    if (stat(path, &created) == 0 && syscall(SYS_fstat, number, &opened) == 0 &&
        created.st_dev == opened.st_dev && created.st_ino == opened.st_ino)
      syscall(SYS_close, number);
    return 0;
  });
}

int append_to_file(const std::string& path, std::string_view bytes) {
  return with_own_descriptors([&] {
    Descriptor file;
    return append(file, path.c_str(), bytes);
  });
}

struct GrowingFile::State {
  Descriptor file;
  std::string path;
};

GrowingFile::GrowingFile() : state_(new State) {}
GrowingFile::~GrowingFile() = default;

int GrowingFile::append(const std::string& path, std::string_view bytes) {
  Descriptor& file = state_->file;
  if (path != state_->path || !is_current(file, path.c_str())) file.close();
  state_->path = path;
  if (const int error = os::append(file, path.c_str(), bytes)) return error;
  // NFS sends the data, and reports a full disk, only when a descriptor of the file is closed.
  const int number = file.number();
  const int copy = syscall(SYS_fcntl, number, F_DUPFD_CLOEXEC, number);
  return copy < 0 || syscall(SYS_close, copy) == 0 || errno == EBADF ? 0 : errno;
}

void GrowingFile::close() { state_->file.close(); }

FolderSize measure_folder(const std::string& path) {
  FolderSize size;
  for (const std::string& name : names_in(path)) {
    const std::string inner = path + '/' + name;
    struct stat status;
    if (name == "." || name == ".." || lstat(inner.c_str(), &status) != 0) continue;
    size.subfolders += S_ISDIR(status.st_mode);
    size.bytes += S_ISDIR(status.st_mode) ? measure_folder(inner).bytes : status.st_size;
  }
  return size;
}

std::string read_file(const std::string& path, size_t most_bytes) {
  std::string bytes(most_bytes, '\0');
  long count = 0;
  with_own_descriptors([&] {
    Descriptor file;
    int error = file.open(path.c_str(), O_RDONLY);
    if (error == EACCES) error = ask_launcher(FileRequest::kRead, path.c_str(), error, &file);
    if (!error) count = syscall(SYS_read, file.number(), bytes.data(), bytes.size());
    return error;
  });
  bytes.resize(count > 0 ? count : 0);
  return bytes;
}

uint64_t process_start_ns() {
  constexpr uint64_t kSecond = 1'000'000'000;
  // The start time is the 20th field after the name, which may itself hold spaces and brackets.
  const std::string stat = read_file("/proc/self/stat");
  size_t at = stat.rfind(')');
  for (int field = 0; field < 20 && at != std::string::npos; ++field) at = stat.find(' ', at + 1);
  if (at == std::string::npos) return 0;
  const uint64_t started = strtoull(&stat[at], nullptr, 10) * (kSecond / sysconf(_SC_CLK_TCK));
  timespec since_boot;
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const uint64_t age = since_boot.tv_sec * kSecond + since_boot.tv_nsec - started;
  const uint64_t now = now_ns();
  return age < now ? now - age : 0;
}

std::vector<std::string> command_line() {
  const std::string line = read_file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (size_t at = 0; at < line.size(); at += words.back().size() + 1) {
    words.emplace_back(line.c_str() + at);
  }
  return words;
}

}  // namespace gputime::os
