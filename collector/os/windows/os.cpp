#include "os/os.hpp"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <regex>
#include <thread>

#include "os/utf8.hpp"
#include "os/windows/modules.hpp"
// After windows.h, which these need.
#include <shellapi.h>
#include <winternl.h>

namespace gputime::os {

const char kFolderSeparator = '\\';
const LibraryNames kLibraries{
    "cupti64_", "nvcuda.dll", "nvml.dll", {"nvperf_host.dll", "nvperf_target.dll"}};

namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr DWORD kLongestText = 32'768;  // of a path or a variable

std::wstring widen(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

// With its prefix, a path may be longer than 260 letters.
std::wstring file_path(std::string path) {
  std::replace(path.begin(), path.end(), '/', '\\');
  const bool has_drive = path.size() > 1 && path[1] == ':';
  return widen(has_drive ? "\\\\?\\" + path : path);
}

// `read` fills a buffer and returns the length, as many Windows functions do.
template <class Read>
std::string text_from(Read read) {
  std::wstring wide(kLongestText, L'\0');
  if (read(wide.data(), kLongestText - 1) == 0) return {};
  return to_utf8(wide.c_str());
}

std::string path_of(HMODULE module) {
  return text_from(
      [&](wchar_t* text, DWORD size) { return GetModuleFileNameW(module, text, size); });
}

uint64_t unix_ns_of(const FILETIME& time) {
  constexpr uint64_t kTicksBefore1970 = 116'444'736'000'000'000;
  return ((uint64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime) - kTicksBefore1970) * 100;
}

// Profiles hold errno's numbers, on every system.
int last_errno() {
  switch (GetLastError()) {
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
      return ENOSPC;
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
      return EACCES;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return EEXIST;
    default:
      return EIO;
  }
}

// Shared in every way, so that the launcher and readers are never locked out.
class File {
 public:
  File(const std::string& path, DWORD access, DWORD creation) {
    const std::wstring name = file_path(path);
    // A backup or a virus scanner may hold it for a moment. What we only read can wait.
    for (int tries = access == GENERIC_READ ? 1 : 100; tries--; Sleep(10)) {
      handle_ =
          CreateFileW(name.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                      nullptr, creation, FILE_ATTRIBUTE_NORMAL, nullptr);
      if (is_open() || GetLastError() != ERROR_SHARING_VIOLATION) return;
    }
  }
  File(const File&) = delete;
  ~File() {
    if (is_open()) CloseHandle(handle_);
  }
  bool is_open() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE handle() const { return handle_; }

 private:
  HANDLE handle_;
};

uint32_t parent_of(HANDLE process) {
  PROCESS_BASIC_INFORMATION facts{};
  NtQueryInformationProcess(process, ProcessBasicInformation, &facts, sizeof facts, nullptr);
  return facts.InheritedFromUniqueProcessId;
}

// Thread descriptions came with Windows 10 1607.
template <class Function>
Function* in_kernelbase(const char* name) {
  return reinterpret_cast<Function*>(find_symbol(GetModuleHandleW(L"kernelbase.dll"), name));
}

}  // namespace

uint64_t now_ns() {
  LARGE_INTEGER count, rate;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&rate);
  return count.QuadPart / rate.QuadPart * kSecond +
         count.QuadPart % rate.QuadPart * kSecond / rate.QuadPart;
}

uint64_t unix_ns() {
  FILETIME time;
  GetSystemTimePreciseAsFileTime(&time);
  return unix_ns_of(time);
}

bool redirect_import(const std::string&, const char*, void*) { return false; }

uint64_t process_start_ns() {
  FILETIME started, unused;
  if (!GetProcessTimes(GetCurrentProcess(), &started, &unused, &unused, &unused)) return 0;
  const uint64_t age = unix_ns() - unix_ns_of(started), now = now_ns();
  return age < now ? now - age : 0;
}

uint32_t process_id() { return GetCurrentProcessId(); }

// A venv's python.exe, and the commands that pip installs, only start the real interpreter.
uint32_t parent_process_id() {
  uint32_t parent = parent_of(GetCurrentProcess());
  for (int stand_ins = 0; stand_ins < 2; ++stand_ins) {
    const std::unique_ptr<void, decltype(&CloseHandle)> process(
        OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, false, parent), CloseHandle);
    const std::string path = text_from([&](wchar_t* text, DWORD size) {
      return process && QueryFullProcessImageNameW(process.get(), 0, text, &size);
    });
    if (path.find("\\Scripts\\") == path.npos) break;
    parent = parent_of(process.get());
  }
  return parent;
}

uint32_t thread_id() { return GetCurrentThreadId(); }
uint32_t truncated_thread_handle() { return GetCurrentThreadId(); }

std::string thread_name() {
  const auto describe = in_kernelbase<HRESULT WINAPI(HANDLE, wchar_t**)>("GetThreadDescription");
  wchar_t* name = nullptr;
  if (!describe || FAILED(describe(GetCurrentThread(), &name))) return {};
  return to_utf8(std::unique_ptr<wchar_t, decltype(&LocalFree)>(name, LocalFree).get());
}

// The one that Python's gethostname gives.
std::string host_name() {
  return text_from([](wchar_t* text, DWORD size) {
    return GetComputerNameExW(ComputerNamePhysicalDnsHostname, text, &size);
  });
}

std::vector<std::string> command_line() {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> wide(
      CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> words;
  for (int place = 0; place < count; ++place) words.push_back(to_utf8(wide.get()[place]));
  return words;
}

std::string variable(const char* name) {
  return text_from([&](wchar_t* text, DWORD size) {
    return GetEnvironmentVariableW(widen(name).c_str(), text, size);
  });
}

void copy_variable(const char* name, char* value, size_t bytes) noexcept {
  wchar_t wide_name[64] = {}, wide[4096];
  MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, std::size(wide_name) - 1);
  const DWORD length = GetEnvironmentVariableW(wide_name, wide, std::size(wide));
  if (!length || length >= std::size(wide) ||
      !WideCharToMultiByte(CP_UTF8, 0, wide, -1, value, bytes, nullptr, nullptr))
    *value = '\0';
}

// A program cannot close handles that it does not know, so there is nothing to keep apart.
void start_file_thread() {}
void stop_file_thread() noexcept {}
void use_file_service(const char*, const char*) noexcept {}

int make_folder(const std::string& path) {
  return CreateDirectoryW(file_path(path).c_str(), nullptr) ? 0 : last_errno();
}

int create_file(const char* path) noexcept {
  try {
    const File file(path, GENERIC_WRITE, CREATE_NEW);
    return file.is_open() ? 0 : last_errno();
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

int append_to_file(const std::string& path, std::string_view bytes) {
  const File file(path, FILE_APPEND_DATA, OPEN_EXISTING);
  if (!file.is_open()) return last_errno();
  for (DWORD written; !bytes.empty(); bytes.remove_prefix(written)) {
    if (!WriteFile(file.handle(), bytes.data(), bytes.size(), &written, nullptr))
      return last_errno();
  }
  return 0;
}

// The file is not kept open, which would stop the user from moving the profile.
struct GrowingFile::State {};
GrowingFile::GrowingFile() = default;
GrowingFile::~GrowingFile() = default;
int GrowingFile::append(const std::string& path, std::string_view bytes) {
  return append_to_file(path, bytes);
}
void GrowingFile::close() {}

FolderSize measure_folder(const std::string& path) {
  FolderSize size;
  std::error_code error, ignored;
  for (std::filesystem::recursive_directory_iterator entry(widen(path), error), end;
       !error && entry != end; entry.increment(error)) {
    size.subfolders += entry.depth() == 0 && entry->is_directory(ignored);
    const auto bytes = entry->file_size(ignored);
    if (!ignored) size.bytes += bytes;
  }
  return size;
}

std::string read_file(const std::string& path, size_t most_bytes) {
  const File file(path, GENERIC_READ, OPEN_EXISTING);
  std::string bytes(most_bytes, '\0');
  DWORD count = 0;
  if (file.is_open()) ReadFile(file.handle(), bytes.data(), bytes.size(), &count, nullptr);
  bytes.resize(count);
  return bytes;
}

bool matches(const std::string& pattern, const std::string& text) {
  try {
    // It recurses for each letter, on a stack of 1 MB that is the program's.
    return std::regex_search(text.substr(0, 1024),
                             std::regex(pattern, std::regex::icase | std::regex::nosubs));
  } catch (const std::regex_error&) {
    return false;
  }
}

void* open_library(const std::string& path, std::string& error) {
  // With this flag, what the library needs is looked for beside it.
  const DWORD flags = path.find('\\') == path.npos ? 0 : LOAD_WITH_ALTERED_SEARCH_PATH;
  const HMODULE library = LoadLibraryExW(widen(path).c_str(), nullptr, flags);
  if (!library)
    error = path + " did not load (Windows error " + std::to_string(GetLastError()) + ")";
  return library;
}

void* find_symbol(void* library, const char* name) {
  if (library) return reinterpret_cast<void*>(GetProcAddress(HMODULE(library), name));
  for (const HMODULE module : loaded_modules()) {
    if (void* const symbol = find_symbol(module, name)) return symbol;
  }
  return nullptr;
}

std::string find_loaded_library(std::string_view name_prefix) {
  if (name_prefix.substr(0, 3) == "lib") name_prefix.remove_prefix(3);
  for (const HMODULE module : loaded_modules()) {
    const std::string path = path_of(module);
    const char* const name = path.c_str() + path.rfind('\\') + 1;
    if (_strnicmp(name, name_prefix.data(), name_prefix.size()) == 0) return path;
  }
  return {};
}

size_t return_addresses(uintptr_t* addresses, size_t most) {
  return RtlCaptureStackBackTrace(0, most, reinterpret_cast<void**>(addresses), nullptr);
}

CodePlace locate_code(uintptr_t address) {
  const HMODULE module = module_at(reinterpret_cast<void*>(address));
  if (!module) return {};
  return {path_of(module), address - reinterpret_cast<uintptr_t>(module)};
}

void* reserve_memory(size_t bytes) {
  void* const memory = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void release_memory(void* memory, size_t) { VirtualFree(memory, 0, MEM_RELEASE); }

bool has_address_space(size_t bytes) {
  void* const memory = VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
  return memory && VirtualFree(memory, 0, MEM_RELEASE);
}

bool prepare_thread() noexcept {
  void* volatile probe = std::malloc(96 << 10);
  const bool has_memory = probe;
  std::free(probe);
  return has_memory;
}

void start_thread(const char* name, std::function<void()> body, ThreadKind) {
  std::thread([name, body = std::move(body)] {
    if (const auto set = in_kernelbase<HRESULT WINAPI(HANDLE, PCWSTR)>("SetThreadDescription"))
      set(GetCurrentThread(), widen(name).c_str());
    body();
  }).detach();
}

void on_fork(void (*)(), void (*)(), void (*)()) {}  // Windows does not fork

ThreadSlot::ThreadSlot(void (*at_thread_end)(void*)) noexcept
    : key_(FlsAlloc(at_thread_end)), exists_(key_ != FLS_OUT_OF_INDEXES) {}

void* ThreadSlot::get() const noexcept {
  const DWORD programs_error = GetLastError();
  void* const value = FlsGetValue(key_);
  SetLastError(programs_error);
  return value;
}

bool ThreadSlot::set(void* value) const noexcept { return FlsSetValue(key_, value); }

}  // namespace gputime::os
