#pragma once

#include <windows.h>
// After windows.h, which it needs.
#include <psapi.h>

#include <algorithm>
#include <vector>

namespace gputime::os {

inline std::vector<HMODULE> loaded_modules() {
  std::vector<HMODULE> modules(4096);
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), modules.data(), modules.size() * sizeof(HMODULE),
                        &bytes);
  modules.resize(std::min(modules.size(), bytes / sizeof(HMODULE)));
  return modules;
}

// Null if no module holds the address. With `pin`, the module is never unloaded.
inline HMODULE module_at(const void* address, bool pin = false) {
  const DWORD hold =
      pin ? GET_MODULE_HANDLE_EX_FLAG_PIN : GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | hold, static_cast<LPCWSTR>(address),
                     &module);
  return module;
}

}  // namespace gputime::os
