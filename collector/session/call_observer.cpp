#include "session/call_observer.hpp"

#include "os/os.hpp"

namespace gputime {

void CallObserver::observe(const ApiFunction& function, const CUpti_CallbackData& call) {
  if (function.role == Role::kOther) return;
  work([&](ThreadState& thread) { on_call(thread, function, call); });
}

void CallObserver::observe_context_end(CUcontext context) {
  work([&](ThreadState& thread) { on_context_end(thread, context); });
}

void CallObserver::end_at_exit() {
  std::call_once(exit_hook_, [this] {
    instance_ = this;
    os::at_exit([] { instance_->work([](ThreadState& thread) { instance_->on_exit(thread); }); });
  });
}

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
