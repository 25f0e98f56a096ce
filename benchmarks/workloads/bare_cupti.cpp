// The floor under any tracer: CUPTI records kernels and copies, and the records are thrown away.
#include <cupti.h>
#include <dlfcn.h>

#include <cstdlib>

extern "C" int InitializeInjection() {
  void* const cupti = dlopen(getenv("BARE_CUPTI"), RTLD_NOW);
  const auto lend =
      decltype(&cuptiActivityRegisterCallbacks)(dlsym(cupti, "cuptiActivityRegisterCallbacks"));
  const auto enable = decltype(&cuptiActivityEnable)(dlsym(cupti, "cuptiActivityEnable"));
  lend(
      [](uint8_t** buffer, size_t* bytes, size_t* most_records) {
        *buffer = static_cast<uint8_t*>(malloc(*bytes = 8 << 20));
        *most_records = 0;
      },
      [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { free(buffer); });
  enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  enable(CUPTI_ACTIVITY_KIND_MEMCPY);
  return 1;
}
