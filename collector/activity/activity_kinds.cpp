#include "activity/activity_kinds.hpp"

#include <algorithm>
#include <utility>

namespace gputime {
namespace {

// Disabling this holds the calling thread for 2 s.
constexpr auto kSlowToDisable = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;

}  // namespace

ActivityKinds::ActivityKinds(const CuptiLibrary& cupti, const Settings& settings, Health& health)
    : cupti_(cupti),
      health_(health),
      kernels_{settings.serial_kernels ? CUPTI_ACTIVITY_KIND_KERNEL
                                       : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL},
      standard_{kernels_,
                {CUPTI_ACTIVITY_KIND_MEMCPY},
                {CUPTI_ACTIVITY_KIND_MEMCPY2},
                {CUPTI_ACTIVITY_KIND_MEMSET},
                {CUPTI_ACTIVITY_KIND_OVERHEAD},
                {CUPTI_ACTIVITY_KIND_MEMORY2, Note::kAllocationsError}} {}

void ActivityKinds::set_tracing(bool on) {
  const std::lock_guard lock(mutex_);
  is_tracing_ = on;
  for (const auto* kinds : {&standard_, &added_}) {
    for (const Kind& each : *kinds) {
      if (each.kind == kernels_.kind && kernel_holds_) continue;
      on ? enable(each) : pause(each);
    }
  }
}

bool ActivityKinds::hold_kernels(bool turns_on) {
  const std::lock_guard lock(mutex_);
  if (!is_tracing_ && !kernel_holds_) {
    if (!turns_on) return false;
    enable(kernels_);
  }
  ++kernel_holds_;
  return true;
}

void ActivityKinds::release_kernels() {
  const std::lock_guard lock(mutex_);
  if (--kernel_holds_ == 0 && !is_tracing_) pause(kernels_);
}

void ActivityKinds::add_optional(CUpti_ActivityKind kind, Note error) {
  const std::lock_guard lock(mutex_);
  added_.push_back({kind, error});
  if (is_tracing_) enable(added_.back());
}

void ActivityKinds::remove_for_good(CUpti_ActivityKind kind) {
  const std::lock_guard lock(mutex_);
  cupti_.disable(kind);
  const auto matches = [&](const Kind& each) { return each.kind == kind; };
  for (auto* kinds : {&standard_, &added_}) {
    kinds->erase(std::remove_if(kinds->begin(), kinds->end(), matches), kinds->end());
  }
}

void ActivityKinds::stop() {
  const std::lock_guard lock(mutex_);
  for (const auto kind : std::exchange(staying_on_, {})) cupti_.disable(kind);
  added_.clear();
}

void ActivityKinds::add_openacc(void* register_callback, void* unregister_callback, void* look_up) {
  const auto start = cupti_.initialize_openacc;
  const CUptiResult result =
      start ? start(register_callback, unregister_callback, look_up) : CUPTI_ERROR_NOT_SUPPORTED;
  if (!succeeded(result, Note::kOpenaccError)) return;
  for (const auto kind : {CUPTI_ACTIVITY_KIND_OPENACC_DATA, CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH,
                          CUPTI_ACTIVITY_KIND_OPENACC_OTHER}) {
    add_optional(kind, Note::kOpenaccError);
  }
}

bool ActivityKinds::configure_unified_memory(CUpti_ActivityUnifiedMemoryCounterConfig* events,
                                             uint32_t count, Note error) {
  const auto configure = cupti_.configure_unified_memory;
  return succeeded(configure ? configure(events, count) : CUPTI_ERROR_NOT_SUPPORTED, error);
}

// What these report between windows is dropped.
bool ActivityKinds::stays_on(CUpti_ActivityKind kind) const {
  return kind == kSlowToDisable || (kind == kernels_.kind && !can_pause_kernels(cupti_.version));
}

void ActivityKinds::pause(const Kind& each) {
  if (!stays_on(each.kind)) {
    cupti_.disable(each.kind);
  } else if (each.kind == kernels_.kind) {
    health_.note(Note::kKernelsStayTraced, "between windows");
  }
}

void ActivityKinds::enable(const Kind& each) {
  if (stays_on(each.kind) && !staying_on_.insert(each.kind).second) return;
  const CUptiResult result = cupti_.enable(each.kind);
  if (each.error == Note::kCuptiError) {
    cupti_.check(result, "enabling tracing", health_);
  } else {
    succeeded(result, each.error);
  }
}

bool ActivityKinds::succeeded(CUptiResult result, Note error) {
  if (result != CUPTI_SUCCESS) health_.note(error, cupti_.describe(result));
  return result == CUPTI_SUCCESS;
}

}  // namespace gputime
