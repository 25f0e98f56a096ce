// A DLL's atexit handlers run after Windows has killed all other threads, CUPTI's and ours among
// them, which is too late for a flush. So we run before ExitProcess, by taking its place in the
// import tables. Modules that load later reach us too, through kernel32's own table.
#include <mutex>

#include "os/os.hpp"
#include "os/windows/modules.hpp"

namespace gputime::os {
namespace {

struct Handlers {
  std::mutex mutex;
  std::vector<void (*)()> functions;
};
Handlers& handlers = *new Handlers;
void(WINAPI* end_process)(UINT status) = nullptr;

void (*take_last_handler())() {
  const std::lock_guard lock(handlers.mutex);
  if (handlers.functions.empty()) return nullptr;
  const auto last = handlers.functions.back();
  handlers.functions.pop_back();
  return last;
}

void WINAPI exit_after_handlers(UINT status) {
  while (const auto handler = take_last_handler()) handler();
  end_process(status);
}

// The table may share its page with code that another thread is running.
void overwrite(ULONGLONG& entry, ULONGLONG value) {
  MEMORY_BASIC_INFORMATION page;
  if (!VirtualQuery(&entry, &page, sizeof page)) return;
  const bool holds_code = page.Protect & (PAGE_EXECUTE | PAGE_EXECUTE_READ |
                                          PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY);
  DWORD before;
  if (!VirtualProtect(&entry, sizeof entry, holds_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE,
                      &before)) {
    return;
  }
  entry = value;
  VirtualProtect(&entry, sizeof entry, before, &before);
}

void redirect_imports(HMODULE module, const std::vector<ULONGLONG>& functions) {
  char* const base = reinterpret_cast<char*>(module);
  const auto& headers = *reinterpret_cast<IMAGE_NT_HEADERS*>(
      base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  if (headers.OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC) return;
  const DWORD imports =
      headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  if (!imports) return;
  for (auto* library = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(base + imports); library->Name;
       ++library) {
    for (auto* entry = reinterpret_cast<ULONGLONG*>(base + library->FirstThunk); *entry; ++entry) {
      if (std::count(functions.begin(), functions.end(), *entry))
        overwrite(*entry, reinterpret_cast<ULONGLONG>(exit_after_handlers));
    }
  }
}

void take_over_exit() {
  void* const in_ntdll = find_symbol(GetModuleHandleW(L"ntdll.dll"), "RtlExitUserProcess");
  void* const in_kernel32 = find_symbol(GetModuleHandleW(L"kernel32.dll"), "ExitProcess");
  if (!in_ntdll || !module_at(&end_process, true)) return;
  end_process = reinterpret_cast<decltype(end_process)>(in_ntdll);
  for (const HMODULE module : loaded_modules()) {
    HMODULE held;  // so that no other thread unloads it meanwhile
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, LPCWSTR(module), &held))
      continue;
    redirect_imports(held, {ULONGLONG(in_ntdll), ULONGLONG(in_kernel32)});
    FreeLibrary(held);
  }
}

}  // namespace

void at_exit(void (*handler)()) {
  static std::once_flag once;
  std::call_once(once, take_over_exit);
  const std::lock_guard lock(handlers.mutex);
  handlers.functions.push_back(handler);
}

}  // namespace gputime::os
