// Everything that the collector asks of the operating system. All text is UTF-8.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gputime::os {

extern const char kFolderSeparator;

struct LibraryNames {
  const char *cupti_prefix, *driver, *nvml, *beside_cupti[2];
};
extern const LibraryNames kLibraries;

uint64_t now_ns();  // monotonic
uint64_t unix_ns();
uint64_t process_start_ns();  // on the monotonic clock; 0 if unknown

uint32_t process_id();
uint32_t parent_process_id();
uint32_t thread_id();
uint32_t truncated_thread_handle();
std::string thread_name();
std::string host_name();
std::vector<std::string> command_line();
std::string variable(const char* name);  // empty if it is not set

// These return 0, or the system's error number.
int make_folder(const std::string& path);
int create_file(const std::string& path);
int append_to_file(const std::string& path, std::string_view bytes);

struct FolderSize {
  int64_t bytes = 0;
  int64_t subfolders = 0;  // directly inside it
};
FolderSize measure_folder(const std::string& path);

std::string read_file(const std::string& path,
                      size_t most_bytes = 4096);  // empty if it cannot be read

// Whether an extended regular expression is found in the text, whatever the case.
bool matches(const std::string& pattern, const std::string& text);

void* open_library(const std::string& path, std::string& error);
void* find_symbol(void* library, const char* name);             // in any library, if that is null
std::string find_loaded_library(std::string_view name_prefix);  // its path, or empty

// Innermost first. Returns how many it wrote.
size_t return_addresses(uintptr_t* addresses, size_t most);

struct CodePlace {
  std::string module;
  uint64_t address = 0;  // as the module's debug information has it
};
CodePlace locate_code(uintptr_t address);

// Zeroed address space that costs memory only where it is touched.
void* reserve_memory(size_t bytes);

// The thread blocks every signal, so the program's handlers never run on it.
void start_thread(const char* name, std::function<void()> body);

// Handlers run in the reverse order of their registration, while other threads are still alive.
void at_exit(void (*handler)());

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// Calls a function with a thread's value when that thread ends. Unlike a thread_local destructor
// it leaves the main thread alone, which goes on making CUDA calls from exit handlers.
class ThreadExitHook {
 public:
  explicit ThreadExitHook(void (*function)(void*));
  void set(void* value) const;

 private:
  unsigned key_;
};

}  // namespace gputime::os
