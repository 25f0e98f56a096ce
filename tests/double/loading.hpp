// How the driver finds a tool to inject.
#pragma once

#include <cstdlib>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace fake {

inline void* find_injection() {
#ifdef _WIN32
  const wchar_t* path = _wgetenv(L"CUDA_INJECTION64_PATH");
  return path ? reinterpret_cast<void*>(GetProcAddress(LoadLibraryW(path), "InitializeInjection"))
              : nullptr;
#else
  const char* path = getenv("CUDA_INJECTION64_PATH");
  return path ? dlsym(dlopen(path, RTLD_NOW), "InitializeInjection") : nullptr;
#endif
}

// A context shows in /proc/PID/maps as a mapping of this device.
inline void map_device() {
#ifndef _WIN32
  const int device = memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC);
  mmap(nullptr, 4096, PROT_NONE, MAP_SHARED, device, 0);
  close(device);
#endif
}

}  // namespace fake
