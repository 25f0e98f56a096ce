// Notes the kernels that can launch other work from the GPU, which CUPTI does not report.
#include <map>
#include <mutex>
#include <set>

#include "activity/module.hpp"
#include "session/feature.hpp"

namespace gputime {
namespace {

constexpr size_t kLongestNoteBytes = 16 << 10;

class DeviceLaunches final : public Feature {
 public:
  explicit DeviceLaunches(const FeatureSetup& setup) : sink_(setup.sink) {}

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
  }

  void start() override {  // each recording has its own notes
    const std::lock_guard lock(mutex_);
    for (const auto& [note, symbols] : symbols_) sink_.note(note, symbols);
  }

  void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData* resource) override {
    const Module module = Module::announced(resource);
    add(Note::kLaunchesKernels, module.kernels_calling("LaunchDevice"));
    add(Note::kLaunchesGraphs, module.kernels_calling("cudaGraphLaunch"));
  }

 private:
  void add(Note note, const std::set<std::string_view>& kernels) {
    for (const std::string_view kernel : kernels) {
      const std::lock_guard lock(mutex_);
      std::string& symbols = symbols_[note];
      const std::string word = ' ' + std::string(kernel) + ' ';
      if (symbols.size() < kLongestNoteBytes && symbols.find(word) == word.npos) symbols += word;
      sink_.note(note, symbols);
    }
  }

  const FeatureSink sink_;
  std::mutex mutex_;
  std::map<Note, std::string> symbols_;
};

}  // namespace

std::unique_ptr<Feature> make_device_launches(const FeatureSetup& setup) {
  return std::make_unique<DeviceLaunches>(setup);
}

}  // namespace gputime
