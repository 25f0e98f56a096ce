// The whole of the double of libcupti: dlsym finds the rest in the double of libcuda.
#include "cupti_state.hpp"

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = fake::cupti_version();
  return CUPTI_SUCCESS;
}
