#include "counters/driver.hpp"

#include "os/os.hpp"
#include "session/recorder.hpp"

namespace gputime {

const Api& driver() {
  static const Api api = Api::open(os::kLibraries.driver);
  return api;
}

int current_device() {
  CUdevice device = 0;
  CALL(driver(), cuCtxGetDevice, &device);
  return device;
}

CurrentContext::CurrentContext(CUcontext context) {
  CALL(driver(), cuCtxGetCurrent, &before_);
  CALL(driver(), cuCtxSetCurrent, context);
}

CurrentContext::~CurrentContext() {
  guarded([&] { CALL(driver(), cuCtxSetCurrent, before_); });
}

}  // namespace gputime
