#include "host/call_tracer.hpp"

#include <utility>

#include "os/os.hpp"

namespace gputime {
namespace {

constexpr CUpti_CallbackId kCallbackIds = 1536;  // 13.0 uses some 800 driver and 500 runtime ids
constexpr std::chrono::seconds kTeardownPatience{2};

// A thread that asks this often, this many times, and until the answer is yes, is waiting.
constexpr uint64_t kLongestPollPauseNs = 20'000'000, kFewestPolls = 3;

// Names the tool that holds CUPTI. Few tools tell CUPTI their name, so loaded libraries come first.
std::string name_holder(const char* its_own_name) {
  constexpr std::pair<const char*, const char*> kTools[] = {
      {"libToolsInjection", "Nsight Systems"},
      {"libcuda-injection", "Nsight Compute"},
      {"libaccprof", "OpenACC's profiler"},
      {"libproton", "probably Proton"},
      {"libtorch_cpu", "probably torch.profiler"}};
  for (const auto& [library, tool] : kTools) {
    if (!os::find_loaded_library(library).empty()) return tool;
  }
  return its_own_name;
}

bool controls_window(Role role) {
  return role == Role::kProfilerStart || role == Role::kProfilerStop;
}

}  // namespace

template <class Visit>
void CallTracer::for_each_function(Visit visit) {
  for (CUpti_CallbackId id = 1; id < kCallbackIds; ++id) {
    visit(CUPTI_CB_DOMAIN_DRIVER_API, id, driver_[id]);
    visit(CUPTI_CB_DOMAIN_RUNTIME_API, id, runtime_[id]);
  }
}

bool CallTracer::start() {
  char holder[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN] = {};
  CUpti_SubscriberParams names{CUpti_SubscriberParams_STRUCT_SIZE, "gputime", holder,
                               sizeof holder - 1};
  const CUptiResult result = cupti_.subscribe_by_name
                                 ? cupti_.subscribe_by_name(&subscriber_, on_callback, this, &names)
                                 : cupti_.subscribe(&subscriber_, on_callback, this);
  if (result != CUPTI_SUCCESS) {
    subscriber_ = nullptr;
    if (const std::string tool = name_holder(holder); !tool.empty())
      recorder_.health.note(Note::kCuptiHolder, tool);
    recorder_.health.note(Note::kCuptiError, "subscribing gave " + cupti_.describe(result));
    return false;
  }
  cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  origins_.start();
  driver_.resize(kCallbackIds);
  runtime_.resize(kCallbackIds);
  const CallDetail detail = recorder_.settings.calls;
  for_each_function([&](CUpti_CallbackDomain domain, CUpti_CallbackId id, Traced& traced) {
    const char* name = nullptr;
    if (cupti_.get_callback_name(domain, id, &name) != CUPTI_SUCCESS || !name) return;
    traced.function = ApiFunction::named(name);
    traced.timed = detail == CallDetail::kAll ||
                   (detail == CallDetail::kDefault && traced.function.timed_by_default);
    if (controls_window(traced.function.role)) cupti_.enable_callback(1, subscriber_, domain, id);
  });
  return true;
}

bool CallTracer::stop() {
  if (subscriber_ && cupti_.unsubscribe) cupti_.unsubscribe(subscriber_);
  is_timing_ = false;
  return std::exchange(subscriber_, nullptr);
}

void CallTracer::enable_timing() {
  if (std::exchange(is_timing_, true)) return;
  for_each_function([&](CUpti_CallbackDomain domain, CUpti_CallbackId id, const Traced& traced) {
    const Role role = traced.function.role;
    if (controls_window(role) || !traced.listeners.empty()) return;  // always on
    const bool watches_polls = role == Role::kPoll && recorder_.settings.calls != CallDetail::kNone;
    const bool gives_id = traced.function.starts_work && recorder_.window_launches.needs_ids();
    if (traced.timed || watches_polls || gives_id || role == Role::kWait ||
        role == Role::kTeardown) {
      cupti_.enable_callback(1, subscriber_, domain, id);
    }
  });
}

void CallTracer::attach(FeatureRunner& features) {
  features_ = &features;
  const bool features_call_cuda = features.calls_cuda();
  for_each_function([&](CUpti_CallbackDomain domain, CUpti_CallbackId id, Traced& traced) {
    if (traced.function.name.empty()) return;
    traced.listeners = features.listeners_of(traced.function);
    traced.involves_features = features_call_cuda || !traced.listeners.empty();
    if (!traced.listeners.empty()) cupti_.enable_callback(1, subscriber_, domain, id);
  });
  for (CUpti_CallbackId id = 1; id < CUPTI_CBID_RESOURCE_SIZE; ++id) {
    if (features.wants_resource_event(CUpti_CallbackIdResource(id)))
      cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
}

void CUPTIAPI CallTracer::on_callback(void* user_data, CUpti_CallbackDomain domain,
                                      CUpti_CallbackId id, const void* data) {
  CallTracer& self = *static_cast<CallTracer*>(user_data);
  const bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (id >= kCallbackIds || Recorder::existing() != &self.recorder_) return;  // a forked child
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    return self.features_->on_resource_event(CUpti_CallbackIdResource(id),
                                             static_cast<const CUpti_ResourceData*>(data));
  }
  if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
    return guarded([&] { self.on_shutdown(*static_cast<const CUpti_StateData*>(data)); });
  }
  if (!is_runtime && domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
  const Traced& traced = (is_runtime ? self.runtime_ : self.driver_)[id];
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (traced.involves_features) return self.on_call_with_features(traced, call);
  self.on_call(traced, call);
}

// Features run before the call's start time is taken and after its end time, so as not to count in
// it.
void CallTracer::on_call_with_features(const Traced& traced, const CUpti_CallbackData& call) {
  if (FeatureRunner::is_inside_feature()) return;
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  if (enters) FeatureRunner::on_call(traced.listeners, traced.function, call);
  on_call(traced, call);
  if (!enters) FeatureRunner::on_call(traced.listeners, traced.function, call);
}

void CallTracer::on_call(const Traced& traced, const CUpti_CallbackData& call) {
  guarded([&] {
    if (controls_window(traced.function.role)) return on_profiler_call(traced.function.role, call);
    ThreadState* const thread = Recorder::this_thread();
    if (!thread) return;
    if (call.callbackSite == CUPTI_API_ENTER) {
      on_enter(*thread, traced, call);
    } else {
      on_exit(*thread, traced, call);
    }
  });
}

void CallTracer::on_profiler_call(Role role, const CUpti_CallbackData& call) {
  if (call.callbackSite != CUPTI_API_EXIT) return;
  if (role == Role::kProfilerStart) recorder_.health.count(Count::kProfilerStarts);
  if (recorder_.settings.paused) recorder_.window.set_paused(role == Role::kProfilerStop);
}

void CallTracer::on_enter(ThreadState& thread, const Traced& traced,
                          const CUpti_CallbackData& call) {
  // Calls are counted only inside a window, so each window starts afresh.
  const uint32_t epoch = recorder_.window.epoch();
  if (thread.call_epoch != epoch) thread.call_depth = 0;
  thread.call_epoch = epoch;
  if (!RecordingWindow::is_open(epoch)) {
    thread.call_may_run_nothing = false;
    return;
  }

  if (WindowLaunches& launches = recorder_.window_launches; launches.needs_ids())
    launches.add_call(epoch, recorder_.unwrap(call.correlationId));
  const uint32_t depth = thread.call_depth++;
  if (depth > 0 && recorder_.settings.calls != CallDetail::kAll) return;
  if (traced.function.role == Role::kTeardown) recorder_.flush(kTeardownPatience);
  if (!traced.timed) return;
  thread.polling.polls = 0;
  if (depth == 0) thread.call_made_graph_node = false;
  const uint64_t stack = depth == 0 ? capture_stack(thread, traced.function) : kNoStack;
  thread.emit(CallEntered{os::now_ns(), stack, &traced.function.name, call.correlationId, depth});
}

void CallTracer::on_exit(ThreadState& thread, const Traced& traced,
                         const CUpti_CallbackData& call) {
  if (thread.call_depth == 0) return;
  const uint8_t depth = --thread.call_depth;
  if (depth > 0 && recorder_.settings.calls != CallDetail::kAll) return;
  const ApiFunction& function = traced.function;

  if (function.role == Role::kPoll && !traced.timed) return on_poll(thread, function, call);
  if (traced.timed) {
    CallReturned returned = describe_return(function, call);
    returned.depth = depth;
    if (depth == 0 && std::exchange(thread.call_may_run_nothing, false)) returned.expects_work = 0;
    // A launch that makes a graph node was captured, and runs nothing. The calls that begin and end
    // the capture cannot always show that, since a window may lie between them.
    if (thread.call_made_graph_node && function.starts_work && function.role != Role::kGraphLaunch)
      returned.expects_work = 0;
    thread.emit(returned);

    LaunchFailed failed{{}, call.correlationId};
    if (returned.result != 0 && depth == 0 && function.role == Role::kLaunch &&
        function.read_launch_shape(call.functionParams, failed.shape)) {
      thread.emit(failed, call.symbolName ? call.symbolName : "");
    }
  }
  if (depth == 0 && function.role == Role::kWait) recorder_.flush_within_budget(thread);
}

// A whole loop of polls becomes one call, which is written when the last one succeeds.
void CallTracer::on_poll(ThreadState& thread, const ApiFunction& function,
                         const CUpti_CallbackData& call) {
  ThreadState::Polling& polling = thread.polling;
  const uint64_t now_ns = os::now_ns();
  if (now_ns - std::exchange(polling.latest_ns, now_ns) > kLongestPollPauseNs) polling.polls = 0;
  const int result =
      call.functionReturnValue ? *static_cast<const int*>(call.functionReturnValue) : 0;
  if (result == CUDA_ERROR_NOT_READY) {  // the runtime has the same number for it
    if (polling.polls++ == 0) polling.first_ns = now_ns;
  } else if (std::exchange(polling.polls, 0) >= kFewestPolls) {
    thread.emit(CallEntered{polling.first_ns, origins_.of_call(thread, false),
                            &function.polling_name, call.correlationId, 0});
    thread.emit(describe_return(function, call));
  }
}

// After a fatal error CUPTI detaches itself. Calls and kernels then stop together, so nothing else
// would show that the rest of the run is missing.
void CallTracer::on_shutdown(const CUpti_StateData& state) {
  const auto& [result, message] = state.notification;
  recorder_.health.note(Note::kCuptiShutDownAtNs,
                        std::to_string(int64_t(os::now_ns() - recorder_.writer.origin_ns())));
  recorder_.health.note(Note::kCuptiShutDown,
                        cupti_.describe(result) + (message ? std::string(": ") + message : ""));
}

CallReturned CallTracer::describe_return(const ApiFunction& function,
                                         const CUpti_CallbackData& call) const {
  CallReturned returned{os::now_ns(), kNull64, kNull32, 0, 0, kNull8};
  if (call.functionReturnValue && function.returns_status) {
    returned.result = *static_cast<const int*>(call.functionReturnValue);
  }
  if (returned.result != 0) return returned;
  if (function.copy_arguments != CopyArguments::kUnknown) {
    returned.expects_work = function.must_copy(call.functionParams);
  }
  if (!call.functionParams) return returned;
  if (function.stream_argument >= 0) returned.stream = stream_id(function, call);
  if (function.event_argument >= 0) {
    returned.event = argument<uintptr_t>(call.functionParams, function.event_argument);
  }
  return returned;
}

uint64_t CallTracer::capture_stack(ThreadState& thread, const ApiFunction& function) const {
  const bool is_wanted = function.timed_by_default || recorder_.stacks == Stacks::kNative;
  return is_wanted ? origins_.of_call(thread, function.starts_work) : kNoStack;
}

uint32_t CallTracer::stream_id(const ApiFunction& function, const CUpti_CallbackData& call) const {
  if (!cupti_.get_stream_id || !call.context) return kNull32;
  const auto stream = argument<CUstream>(call.functionParams, function.stream_argument);
  uint32_t id;
  const CUptiResult result =
      cupti_.get_stream_id(call.context, stream, function.per_thread_stream, &id);
  return result == CUPTI_SUCCESS ? id : kNull32;
}

}  // namespace gputime
