#include "counters/kernel_counters.hpp"

#include "os/os.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

// A batch ends at a synchronisation once it is this old, so that a crash costs little.
constexpr uint64_t kBatchAgeNs = 100'000'000;

bool succeeded(const CUpti_CallbackData& call) {
  return *static_cast<const int*>(call.functionReturnValue) == 0;
}

}  // namespace

KernelCounters::KernelCounters(const Api& cupti, Recorder& recorder)
    : CallObserver(recorder),
      cupti_(cupti),
      metrics_(recorder.settings.metrics),

      is_rerun_(recorder.settings.runs > 1),
      filter_(recorder.settings) {}

// After a failure this context is only traced.
template <class Body>
void KernelCounters::attempt(Context& context, Body body) {
  try {
    body();
  } catch (const std::exception& failure) {
    recorder_.health.note("counters_error", failure.what());
    context.has_failed = true;
    context.batch_start_ns = 0;
    context.correlations.clear();
    context.session.reset();
  }
}

void KernelCounters::on_call(ThreadState& thread, const ApiFunction& function,
                             const CUpti_CallbackData& call) {
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  if (function.role == Role::kTeardown && enters) return finish_batches(thread);
  if (!function.is_drivers || !call.context) return;
  switch (function.role) {
    case Role::kLaunch:
      return enters ? before_launch(thread, context_of(call.context), function, call)
                    : after_launch(thread, context_of(call.context), call);
    case Role::kBeginCapture:  // nothing runs during a capture, and waiting would break it
      if (enters) {
        ++open_captures_;
        finish_batches(thread);
      } else if (!succeeded(call)) {
        --open_captures_;
      }
      return;
    case Role::kEndCapture:
      if (!enters && open_captures_ > 0) --open_captures_;
      return;
    case Role::kGraphLaunch:
      if (enters) finish_batches(thread, call.context);
      return;
    case Role::kWait:  // a rerun must cut its batches at the same places
      if (!enters) finish_batches(thread, call.context, is_rerun_ ? 0 : kBatchAgeNs);
      return;
    default:
      return;
  }
}

void KernelCounters::before_launch(ThreadState& thread, Context& context,
                                   const ApiFunction& function, const CUpti_CallbackData& call) {
  context.mutex.lock();
  attempt(context, [&] {
    const char* const symbol = call.symbolName ? call.symbolName : "";
    LaunchShape shape;
    function.read_launch_shape(call.functionParams, shape);
    if (!is_measured(thread, context, symbol, shape)) return finish_batch(thread, context);
    if (!context.batch_start_ns) start_batch(context);
    context.batch_hash = mix(context.batch_hash, launch_hash(symbol, shape));
    context.correlations.push_back(recorder_.unwrap(call.correlationId));
    if (distorts(context)) recorder_.distorted.add(context.correlations.back());
  });
}

void KernelCounters::after_launch(ThreadState& thread, Context& context,
                                  const CUpti_CallbackData& call) {
  const std::lock_guard lock(context.mutex, std::adopt_lock);
  if (!context.batch_start_ns) return;
  if (!succeeded(call)) context.correlations.pop_back();
  if (!succeeded(call) || context.correlations.size() == context.session->capacity()) {
    attempt(context, [&] { finish_batch(thread, context); });
  }
}

bool KernelCounters::is_measured(ThreadState& thread, Context& context, const char* symbol,
                                 const LaunchShape& shape) {
  if (context.has_failed || has_ended_ || open_captures_ ||
      !Window::is_open(recorder_.window.epoch())) {
    return false;
  }
  if (const std::lock_guard lock(mutex_); !filter_.wants(symbol)) return false;
  if (!context.session) {
    const uint64_t start_ns = os::now_ns();
    context.session = std::make_unique<RangeSession>(cupti_, context.handle, current_device(),
                                                     metrics_.counters, is_rerun_);
    recorder_.health.note("counter_passes", std::to_string(is_rerun_ ? recorder_.settings.runs
                                                                     : context.session->passes()));
    end_at_exit();
    thread.emit(ProfilerWorked{start_ns, os::now_ns(), "counters"});
  }
  const std::lock_guard lock(mutex_);
  return !context.session->replays() || filter_.is_worth_a_replay(symbol, shape);
}

bool KernelCounters::distorts(const Context& context) const { return context.session->replays(); }

std::string KernelCounters::batch_file(const Context& context, int64_t run) const {
  std::string command;
  for (const std::string& word : os::command_line()) command += word + ' ';
  const size_t process = std::hash<std::string>()(command + os::variable("RANK"));
  return recorder_.settings.rerun_folder + '/' + std::to_string(process) + '-' +
         std::to_string(context.number) + '-' + std::to_string(context.batches) + '-' +
         std::to_string(run);
}

void KernelCounters::start_batch(Context& context) {
  const Settings& settings = recorder_.settings;
  RangeSession& session = *context.session;
  context.batch_start_ns = os::now_ns();
  context.batch_hash = 0;
  ++context.batches;
  context.earlier =
      settings.run ? RerunBatch::load(batch_file(context, settings.run - 1), session.data().size())
                   : RerunBatch{};
  session.start(settings.run, context.earlier.data);
}

void KernelCounters::keep_values(ThreadState& thread, Context& context) {
  const Settings& settings = recorder_.settings;
  RangeSession& session = *context.session;
  if (settings.run + 1 < settings.runs) {
    const RerunBatch batch{context.batch_hash, {session.data().begin(), session.data().end()}};
    return batch.save(batch_file(context, settings.run));
  }
  for (size_t kernel = 0; kernel < context.correlations.size(); ++kernel) {
    Reading reading;
    reading.correlation = context.correlations[kernel];
    metrics_.emit(thread, reading, session.values(kernel).data());
  }
}

void KernelCounters::finish_batch(ThreadState& thread, Context& context) {
  if (!context.batch_start_ns) return;
  const bool is_as_before =
      !recorder_.settings.run || context.batch_hash == context.earlier.launches_hash;
  const size_t kernels = context.session->stop();
  const uint64_t stopped_ns = os::now_ns();
  if (kernels == context.correlations.size() && is_as_before) {
    keep_values(thread, context);
  } else {
    recorder_.health.count(Count::kUnmatchedCounters, context.correlations.size());
  }
  thread.emit(distorts(context) ? ProfilerWorked{context.batch_start_ns, os::now_ns(), "counters"}
                                : ProfilerWorked{stopped_ns, os::now_ns()});
  context.batch_start_ns = 0;
  context.correlations.clear();
}

void KernelCounters::finish_batches(ThreadState& thread, CUcontext only, uint64_t older_than_ns) {
  std::vector<Context*> chosen;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [handle, context] : contexts_) {
      if (!only || handle == only) chosen.push_back(&context);
    }
  }
  for (Context* context : chosen) {
    const std::lock_guard lock(context->mutex);
    if (!context->batch_start_ns) continue;
    if (!distorts(*context) && context->batch_start_ns + older_than_ns > os::now_ns()) continue;
    attempt(*context, [&] {
      const CurrentContext current(context->handle);
      finish_batch(thread, *context);
    });
  }
}

void KernelCounters::on_context_end(ThreadState& thread, CUcontext handle) {
  finish_batches(thread, handle);
  Context& context = context_of(handle);
  const std::lock_guard lock(context.mutex);
  context.session.reset();
  context.has_failed = false;  // the next context may get the same handle
}

void KernelCounters::on_exit(ThreadState& thread) {
  has_ended_ = true;
  finish_batches(thread);
}

KernelCounters::Context& KernelCounters::context_of(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = contexts_.try_emplace(handle);
  if (is_new) place->second.handle = handle, place->second.number = contexts_.size();
  return place->second;
}

}  // namespace gputime
