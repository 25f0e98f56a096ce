// NVTX is a header and not a library, so the demo needs this to reach it from Python.
#include <nvtx3/nvToolsExt.h>

extern "C" __attribute__((visibility("default"))) void push(const char* name) {
  nvtxRangePushA(name);
}

extern "C" __attribute__((visibility("default"))) void pop() { nvtxRangePop(); }
