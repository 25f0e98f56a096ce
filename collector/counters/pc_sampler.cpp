// Samples where the GPU's warps are, and saves the modules that can turn that into source lines.
#include <atomic>
#include <mutex>
#include <set>
#include <tuple>

#include "activity/module.hpp"
#include "counters/driver.hpp"
#include "counters/pc_session.hpp"
#include "os/os.hpp"
#include "session/feature.hpp"

namespace gputime {
namespace {

// Samples are summed for this long. They have no times, and take up to about this long to be read.
constexpr uint64_t kSumForNs = 500'000'000, kDecodingNs = 300'000'000;

uint64_t id_of(uint64_t crc) { return crc >> 1; }  // which fits a signed column

class PcSampler final : public Feature {
 public:
  explicit PcSampler(const FeatureSetup& setup)
      : cupti_(open_counter_api(setup.cupti.path)),
        folder_(setup.settings.kernel_code),
        sink_(setup.sink) {}

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ||
           id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING ||
           id == CUPTI_CBID_RESOURCE_MODULE_LOADED ||
           id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING;
  }
  bool wants_flushes() const override { return true; }
  bool calls_cuda() const override { return true; }

  void flush() override;
  void stop() override;
  void on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource) override;

 private:
  using Sessions = std::map<CUcontext, PcSession>;

  void add_context(CUcontext context);
  void save(const Module& module);
  Sessions::iterator read(Sessions::iterator session, bool is_last);
  void read_all(bool is_last);
  void write_sums();

  const Api cupti_;
  const std::string folder_;
  const FeatureSink sink_;

  // Recursive, since CUPTI may load a module of its own while it starts.
  std::recursive_mutex mutex_;
  bool is_stopped_ = false;
  Sessions sessions_;
  std::map<std::tuple<uint64_t, uint64_t, std::string>, uint64_t> sums_;
  uint64_t sums_from_ns_ = os::now_ns();

  std::atomic<bool> has_unloaded_{false};
  std::mutex modules_mutex_;
  std::set<uint64_t> modules_with_lines_;
};

void PcSampler::on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource) {
  const bool loads = id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
  if (loads) save(Module::announced(resource));
  if (loads || id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    // After an unload, another module may get the same addresses, so CUPTI wants a read before
    // and after. The driver may hold locks here, and whoever has ours is reading anyway.
    if (!has_unloaded_.exchange(!loads) && loads) return;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) read_all(false);
    return;
  }
  const std::lock_guard lock(mutex_);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) return add_context(resource->context);
  if (const auto session = sessions_.find(resource->context); session != sessions_.end())
    read(session, true);
}

void PcSampler::add_context(CUcontext context) {
  if (is_stopped_) return;
  const uint64_t start_ns = os::now_ns();
  try {
    int driver_cuda = 0;
    CALL(driver(), cuDriverGetVersion, &driver_cuda);
    check_pc_sampling_releases(cupti_, driver_cuda);
    sessions_.try_emplace(context, cupti_, context);
  } catch (const ApiFailure& failure) {
    return sink_.note(Note::kPcSamplingError, failure.what());
  }
  sink_.stop_first_at_exit();
  sink_.emit(ProfilerWorked{start_ns, os::now_ns()});
}

// Libraries' kernels have no lines, so they are neither copied nor disassembled.
void PcSampler::save(const Module& module) {
  if (!module.has_lines()) return;
  CUpti_GetCubinCrcParams crc{CUpti_GetCubinCrcParamsSize, module.bytes().size(),
                              module.bytes().data(), 0};
  try {
    CALL(cupti_, cuptiGetCubinCrc, &crc);
  } catch (const ApiFailure&) {  // nor will there be samples
    return;
  }
  if (const std::lock_guard lock(modules_mutex_);
      !modules_with_lines_.insert(id_of(crc.cubinCrc)).second) {
    return;
  }
  const std::string path = folder_ + '/' + std::to_string(os::process_id()) + '-' +
                           std::to_string(id_of(crc.cubinCrc)) + ".cubin";
  if (os::create_file(path) == 0) os::append_to_file(path, module.bytes());
}

PcSampler::Sessions::iterator PcSampler::read(Sessions::iterator session, bool is_last) {
  const bool is_wanted = sink_.was_recording_since(os::now_ns() - kDecodingNs);
  const auto add = [&](const PcSession::Stall& stall) {
    if (!is_wanted) return;
    const std::lock_guard lock(modules_mutex_);
    const bool has_lines = modules_with_lines_.count(id_of(stall.module));
    sums_[{has_lines ? id_of(stall.module) : kNull64, has_lines ? stall.offset : kNull64,
           std::string(stall.reason) + ' ' + stall.symbol}] += stall.samples;
  };
  try {
    const uint64_t dropped = is_last ? session->second.finish(add) : session->second.read(add);
    if (is_wanted) sink_.count(Count::kDroppedPcSamples, dropped);
  } catch (const ApiFailure& failure) {
    sink_.note(Note::kPcSamplingError, failure.what());
    is_last = true;
  }
  return is_last ? sessions_.erase(session) : std::next(session);
}

void PcSampler::read_all(bool is_last) {
  for (auto each = sessions_.begin(); each != sessions_.end();) each = read(each, is_last);
}

void PcSampler::write_sums() {
  const uint64_t now_ns = os::now_ns();
  for (const auto& [key, samples] : sums_) {
    const auto& [module, offset, text] = key;
    sink_.emit(PcSampled{{Time(sums_from_ns_), Time(now_ns), module, offset, samples}}, text);
  }
  sums_.clear();
  sums_from_ns_ = now_ns;
}

void PcSampler::flush() {
  const std::lock_guard lock(mutex_);
  read_all(false);
  if (os::now_ns() - sums_from_ns_ >= kSumForNs) write_sums();
}

void PcSampler::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  read_all(true);
  write_sums();
}

}  // namespace

std::unique_ptr<Feature> make_pc_sampler(const FeatureSetup& setup) {
  return setup.settings.kernel_code.empty() ? nullptr : std::make_unique<PcSampler>(setup);
}

}  // namespace gputime
