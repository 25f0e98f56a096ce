// Measures hardware counters for each kernel. Consecutive launches share a batch, since starting
// and stopping the profiler costs more than a small kernel.
#include <map>
#include <memory>
#include <mutex>

#include "counters/driver.hpp"
#include "counters/launch_filter.hpp"
#include "counters/metrics.hpp"
#include "counters/range_session.hpp"
#include "counters/rerun_batch.hpp"
#include "os/os.hpp"
#include "session/feature.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

// A batch ends at a synchronisation once it is this old, so that a crash costs little.
constexpr uint64_t kBatchAgeNs = 100'000'000;

class KernelCounters final : public Feature {
 public:
  explicit KernelCounters(const FeatureSetup& setup);

  bool wants_call(const ApiFunction& function) const override;
  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;
  }
  bool calls_cuda() const override { return true; }

  void start() override { is_stopped_ = false; }
  void stop() override;

  void on_call(const ApiFunction& function, const CUpti_CallbackData& call) override;
  void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData* resource) override;

 private:
  struct Context {
    std::mutex mutex;  // held through each launch, so that our order of kernels is the profiler's
    CUcontext handle;
    uint32_t number;
    std::unique_ptr<RangeSession> session;
    bool has_failed = false;

    uint64_t batch_start_ns = 0;  // 0 between batches
    uint64_t batches = 0, batch_hash = 0;
    RerunBatch earlier;
    std::vector<uint64_t> correlations;
  };

  void before_launch(Context& context, const ApiFunction& function, const CUpti_CallbackData& call);
  void after_launch(Context& context, const CUpti_CallbackData& call);
  bool is_measured(Context& context, const char* symbol, const LaunchShape& shape);
  void start_batch(Context& context);
  void finish_batch(Context& context);
  void finish_batches(CUcontext only = nullptr, uint64_t older_than_ns = 0);
  bool distorts(const Context& context) const;
  std::string batch_file(const Context& context, int64_t run) const;
  void keep_values(Context& context);
  Context& context_of(CUcontext handle);

  template <class Body>
  void attempt(Context& context, Body body);

  const Settings& settings_;
  const FeatureSink sink_;
  const Api cupti_;
  const Metrics metrics_;
  const bool is_rerun_;
  std::atomic<int> open_captures_{0};
  std::atomic<bool> is_stopped_{false};

  std::mutex mutex_;
  LaunchFilter filter_;
  std::map<CUcontext, Context> contexts_;
};

KernelCounters::KernelCounters(const FeatureSetup& setup)
    : settings_(setup.settings),
      sink_(setup.sink),
      cupti_(open_counter_api(setup.cupti.path)),
      metrics_(settings_.metrics),
      is_rerun_(settings_.runs > 1),
      filter_(settings_) {}

bool KernelCounters::wants_call(const ApiFunction& function) const {
  switch (function.role) {
    case Role::kTeardown:
      return true;
    case Role::kLaunch:
    case Role::kGraphLaunch:
    case Role::kBeginCapture:
    case Role::kEndCapture:
    case Role::kWait:
      return function.is_drivers;
    default:
      return false;
  }
}

// After a failure this context is only traced.
template <class Body>
void KernelCounters::attempt(Context& context, Body body) {
  try {
    body();
  } catch (const std::exception& failure) {
    sink_.note(Note::kCountersError, failure.what());
    context.has_failed = true;
    context.batch_start_ns = 0;
    context.correlations.clear();
    context.session.reset();
  }
}

void KernelCounters::on_call(const ApiFunction& function, const CUpti_CallbackData& call) {
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  if (function.role == Role::kTeardown && enters) return finish_batches();
  if (!call.context) return;
  switch (function.role) {
    case Role::kLaunch:
      return enters ? before_launch(context_of(call.context), function, call)
                    : after_launch(context_of(call.context), call);
    case Role::kBeginCapture:  // nothing runs during a capture, and waiting would break it
      if (enters) {
        ++open_captures_;
        finish_batches();
      } else if (!succeeded(call)) {
        --open_captures_;
      }
      return;
    case Role::kEndCapture:
      if (!enters && open_captures_ > 0) --open_captures_;
      return;
    case Role::kGraphLaunch:
      if (enters) finish_batches(call.context);
      return;
    case Role::kWait:  // a rerun must cut its batches at the same places
      if (!enters) finish_batches(call.context, is_rerun_ ? 0 : kBatchAgeNs);
      return;
    default:
      return;
  }
}

void KernelCounters::before_launch(Context& context, const ApiFunction& function,
                                   const CUpti_CallbackData& call) {
  context.mutex.lock();
  attempt(context, [&] {
    const char* const symbol = call.symbolName ? call.symbolName : "";
    LaunchShape shape;
    function.read_launch_shape(call.functionParams, shape);
    if (!is_measured(context, symbol, shape)) return finish_batch(context);
    if (!context.batch_start_ns) start_batch(context);
    context.batch_hash = mix(context.batch_hash, launch_hash(symbol, shape));
    context.correlations.push_back(sink_.correlation(call.correlationId));
    if (distorts(context)) sink_.mark_distorted(context.correlations.back());
  });
}

void KernelCounters::after_launch(Context& context, const CUpti_CallbackData& call) {
  const std::lock_guard lock(context.mutex, std::adopt_lock);
  if (!context.batch_start_ns) return;
  if (!succeeded(call)) context.correlations.pop_back();
  if (!succeeded(call) || context.correlations.size() == context.session->capacity()) {
    attempt(context, [&] { finish_batch(context); });
  }
}

bool KernelCounters::is_measured(Context& context, const char* symbol, const LaunchShape& shape) {
  if (context.has_failed || is_stopped_ || open_captures_ || !sink_.is_recording()) {
    return false;
  }
  if (const std::lock_guard lock(mutex_); !filter_.wants(symbol)) return false;
  if (!context.session) {
    const uint64_t start_ns = os::now_ns();
    context.session = std::make_unique<RangeSession>(cupti_, context.handle, current_device(),
                                                     metrics_.counters, is_rerun_);
    sink_.note(Note::kCounterPasses,
               std::to_string(is_rerun_ ? settings_.runs : context.session->passes()));
    sink_.stop_first_at_exit();
    sink_.emit(ProfilerWorked{start_ns, os::now_ns(), "counters"});
  }
  const std::lock_guard lock(mutex_);
  return !context.session->replays() || filter_.is_worth_a_replay(symbol, shape);
}

bool KernelCounters::distorts(const Context& context) const { return context.session->replays(); }

std::string KernelCounters::batch_file(const Context& context, int64_t run) const {
  std::string command;
  for (const std::string& word : os::command_line()) command += word + ' ';
  const size_t process = std::hash<std::string>()(command + os::variable("RANK"));
  return settings_.rerun_folder + '/' + std::to_string(process) + '-' +
         std::to_string(context.number) + '-' + std::to_string(context.batches) + '-' +
         std::to_string(run);
}

void KernelCounters::start_batch(Context& context) {
  RangeSession& session = *context.session;
  context.batch_start_ns = os::now_ns();
  context.batch_hash = 0;
  ++context.batches;
  context.earlier = settings_.run ? RerunBatch::load(batch_file(context, settings_.run - 1),
                                                     session.data().size())
                                  : RerunBatch{};
  session.start(settings_.run, context.earlier.data);
}

void KernelCounters::keep_values(Context& context) {
  RangeSession& session = *context.session;
  if (settings_.run + 1 < settings_.runs) {
    const RerunBatch batch{context.batch_hash, {session.data().begin(), session.data().end()}};
    return batch.save(batch_file(context, settings_.run));
  }
  for (size_t kernel = 0; kernel < context.correlations.size(); ++kernel) {
    Reading reading;
    reading.correlation = context.correlations[kernel];
    metrics_.emit(sink_, reading, session.values(kernel).data());
  }
}

void KernelCounters::finish_batch(Context& context) {
  if (!context.batch_start_ns) return;
  const bool is_as_before = !settings_.run || context.batch_hash == context.earlier.launches_hash;
  const size_t kernels = context.session->stop();
  const uint64_t stopped_ns = os::now_ns();
  if (kernels == context.correlations.size() && is_as_before) {
    keep_values(context);
  } else {
    sink_.count(Count::kUnmatchedCounters, context.correlations.size());
  }
  sink_.emit(distorts(context) ? ProfilerWorked{context.batch_start_ns, os::now_ns(), "counters"}
                               : ProfilerWorked{stopped_ns, os::now_ns()});
  context.batch_start_ns = 0;
  context.correlations.clear();
}

void KernelCounters::finish_batches(CUcontext only, uint64_t older_than_ns) {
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
      finish_batch(*context);
    });
  }
}

void KernelCounters::on_resource_event(CUpti_CallbackIdResource,
                                       const CUpti_ResourceData* resource) {
  const CUcontext handle = resource->context;
  finish_batches(handle);
  Context& context = context_of(handle);
  const std::lock_guard lock(context.mutex);
  context.session.reset();
  context.has_failed = false;  // the next context may get the same handle
}

void KernelCounters::stop() {
  is_stopped_ = true;
  finish_batches();
}

KernelCounters::Context& KernelCounters::context_of(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = contexts_.try_emplace(handle);
  if (is_new) place->second.handle = handle, place->second.number = contexts_.size();
  return place->second;
}

}  // namespace

std::unique_ptr<Feature> make_kernel_counters(const FeatureSetup& setup) {
  return setup.settings.metrics.empty() ? nullptr : std::make_unique<KernelCounters>(setup);
}

}  // namespace gputime
