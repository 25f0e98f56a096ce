// One GPU, whose compute capability a test can choose.
#include <cstdio>
#include <cstdlib>

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned, void**) { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, const void** handle) {
  return *handle = id, 0;
}
int nvmlDeviceGetClockInfo(void*, int, unsigned* megahertz) { return *megahertz = 1500, 0; }
int nvmlDeviceGetPowerUsage(void*, unsigned* milliwatts) { return *milliwatts = 250'500, 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void*, unsigned long long* bits) {
  return *bits = 4, 0;
}

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return std::snprintf(text, size, "580.65.06") < 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return 0;
}

int nvmlDeviceGetName(void*, char* text, unsigned size) {
  return std::snprintf(text, size, "Double GPU") < 0;
}

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  const char* capability = std::getenv("DOUBLE_CAPABILITY");
  return std::sscanf(capability ? capability : "9.0", "%d.%d", major, minor) != 2;
}
}
