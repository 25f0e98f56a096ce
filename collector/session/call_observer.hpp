// Something that uses the GPU's counters, and so must know what the program is about to do.
#pragma once

#include <mutex>

#include "counters/profiler_api.hpp"
#include "host/api_functions.hpp"
#include "session/recorder.hpp"

namespace gputime {

class CallObserver {
 public:
  // Sees every call that has a role, whether or not the window is open.
  void observe(const ApiFunction& function, const CUpti_CallbackData& call);
  void observe_context_end(CUcontext context);

  // While this holds, the CUDA calls of this thread are ours and not the program's.
  static bool is_working() { return is_working_; }

 protected:
  explicit CallObserver(Recorder& recorder) : recorder_(recorder) {}
  ~CallObserver() = default;

  virtual void on_call(ThreadState& thread, const ApiFunction& function,
                       const CUpti_CallbackData& call) = 0;
  virtual void on_context_end(ThreadState&, CUcontext) {}
  virtual void on_exit(ThreadState& thread) = 0;

  // Call it once CUDA is in use: the later a handler is registered, the sooner it runs.
  void end_at_exit();

  template <class Body>
  void work(Body body);

  Recorder& recorder_;

 private:
  static inline thread_local bool is_working_ = false;
  static inline CallObserver* instance_ = nullptr;
  std::once_flag exit_hook_;
};

template <class Body>
void CallObserver::work(Body body) {
  if (Recorder::existing() != &recorder_ || is_working_) return;
  ThreadState* const thread = Recorder::this_thread();
  if (!thread) return;
  is_working_ = true;
  guarded([&] { body(*thread); });
  is_working_ = false;
}

const Api& driver();
int current_device();

class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context);
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  CUcontext before_ = nullptr;
};

}  // namespace gputime
