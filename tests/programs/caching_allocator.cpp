// Stands in for PyTorch's two libraries. With PROFILER it is libc10, which has the function to
// which the allocator reports. Without, it is libc10_cuda, which calls that function for each
// block.
#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
  int8_t type, index;
};
void reportMemoryUsageToProfiler(void* address, int64_t bytes, size_t allocated, size_t reserved,
                                 Device device);

}  // namespace c10

#ifdef PROFILER
static int reports = 0;
void c10::reportMemoryUsageToProfiler(void*, int64_t, size_t, size_t, Device) { ++reports; }
extern "C" int count_reports() { return reports; }
#else
static size_t allocated = 0, peak = 0;
extern "C" void change_block(uintptr_t address, int64_t bytes) {
  allocated += bytes;
  if (allocated > peak) peak = allocated;
  c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), bytes, allocated, 0, {1, 0});
}
extern "C" size_t peak_bytes() { return peak; }
#endif
