#include "proc_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace gputime {

std::string read_proc(pid_t pid, const std::string& name) {
  std::string text;
  const int file =
      open(("/proc/" + std::to_string(pid) + "/" + name).c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  char buffer[4096];
  // Only `maps` comes in short pieces. For the others, one more read would double the cost.
  for (ssize_t count; (count = read(file, buffer, sizeof buffer)) > 0;) {
    text.append(buffer, count);
    if (name != "maps") break;
  }
  close(file);
  return text;
}

std::string stat_field(const std::string& stat, int number) {
  size_t space = stat.rfind(')');  // the name before it may hold anything
  for (int field = 2; field < number && space != stat.npos; ++field) {
    space = stat.find(' ', space + 1);
  }
  if (space == stat.npos) return {};
  return stat.substr(space + 1, stat.find(' ', space + 1) - space - 1);
}

std::vector<Mapping> mapped_files(pid_t pid) {
  std::vector<Mapping> found;
  const std::string text = read_proc(pid, "maps");
  for (size_t start = 0, end; (end = text.find('\n', start)) != text.npos; start = end + 1) {
    const std::string line = text.substr(start, end - start);
    const size_t path = line.find('/');
    Mapping mapping{};
    char rights[5];
    if (path != line.npos &&
        std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64, &mapping.start,
                    &mapping.end, rights, &mapping.offset) == 4) {
      mapping.is_executable = rights[2] == 'x';
      mapping.path = line.substr(path);
      found.push_back(std::move(mapping));
    }
  }
  return found;
}

std::vector<pid_t> thread_ids(pid_t pid) {
  std::vector<pid_t> found;
  if (DIR* const folder = opendir(("/proc/" + std::to_string(pid) + "/task").c_str())) {
    while (const dirent* const entry = readdir(folder)) {
      if (const pid_t id = std::atoi(entry->d_name)) found.push_back(id);
    }
    closedir(folder);
  }
  return found;
}

}  // namespace gputime
