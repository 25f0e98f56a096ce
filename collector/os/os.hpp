// Everything that the collector asks of the operating system. All text is UTF-8.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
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
// For when memory may have run out. The value is empty if it is not set or does not fit.
void copy_variable(const char* name, char* value, size_t bytes) noexcept;

// File operations stay clear of the program's descriptors while this thread runs. Starting it
// throws as `start_thread` does.
void start_file_thread();
void stop_file_thread() noexcept;

// Lets the launcher do what this process is not allowed to do with the files of this profile.
void use_file_service(const char* profile, const char* ticket) noexcept;

// These return 0, or the system's error number.
int make_folder(const std::string& path);
int create_file(const char* path) noexcept;
inline int create_file(const std::string& path) { return create_file(path.c_str()); }
int append_to_file(const std::string& path, std::string_view bytes);

// Appends to one file after another. On Linux the current one stays open, so that writing goes on
// when the process can no longer open it. Only one thread, of kind kFilesOnly, may use it.
class GrowingFile {
 public:
  GrowingFile();
  ~GrowingFile();
  int append(const std::string& path, std::string_view bytes);  // 0, or an error number
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct FolderSize {
  int64_t bytes = 0;
  int64_t subfolders = 0;  // directly inside it
};
FolderSize measure_folder(const std::string& path);  // for a thread of kind kFilesOnly

std::string read_file(const std::string& path,
                      size_t most_bytes = 4096);  // empty if it cannot be read

// Whether an extended regular expression is found in the text, whatever the case.
bool matches(const std::string& pattern, const std::string& text);

void* open_library(const std::string& path, std::string& error);
void* find_symbol(void* library, const char* name);             // in any library, if that is null
std::string find_loaded_library(std::string_view name_prefix);  // its path, or empty

// Makes a loaded library call `replacement` where it calls the function `name` of another library.
// Returns false if it has no such call, and always on Windows.
bool redirect_import(const std::string& library_path, const char* name, void* replacement);

// Innermost first. Returns how many it wrote.
size_t return_addresses(uintptr_t* addresses, size_t most);

struct CodePlace {
  std::string module;
  uint64_t address = 0;  // as the module's debug information has it
};
CodePlace locate_code(uintptr_t address);

// Zeroed address space that costs memory only where it is touched.
void* reserve_memory(size_t bytes);
void release_memory(void* memory, size_t bytes);
bool has_address_space(size_t bytes);

// Returns whether there is memory for this thread to use thread-local variables and to throw.
// Without it, either can end the process.
bool prepare_thread() noexcept;

enum class ThreadKind {
  kMayCallCuda,
  kFilesOnly,  // it sees none of the program's descriptors; there is at most one such thread
};

// The thread blocks every signal, so the program's handlers never run on it. Throws std::bad_alloc
// if memory is lacking, and std::system_error if no more threads are allowed.
void start_thread(const char* name, std::function<void()> body,
                  ThreadKind kind = ThreadKind::kMayCallCuda);

// Handlers run in the reverse order of their registration, while other threads are still alive.
// This and `on_fork` throw std::bad_alloc.
void at_exit(void (*handler)());

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// A value for each thread, which unlike a thread_local variable is read without allocating. The
// function gets the value when a thread ends. It leaves the main thread alone, which goes on making
// CUDA calls from exit handlers.
class ThreadSlot {
 public:
  explicit ThreadSlot(void (*at_thread_end)(void*)) noexcept;
  bool exists() const { return exists_; }
  void* get() const noexcept;
  bool set(void* value) const noexcept;  // false if there is no memory

 private:
  unsigned key_;
  bool exists_;
};

}  // namespace gputime::os
