// Reads each kernel's stack size from its module.
#include "activity/module.hpp"
#include "session/feature.hpp"

namespace gputime {
namespace {

class StackSizeReader final : public Feature {
 public:
  explicit StackSizeReader(const FeatureSetup& setup) : sizes_(setup.sink.stack_sizes()) {}

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
  }

  void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData* resource) override {
    Module::announced(resource).for_each_stack_size(
        [&](std::string_view kernel, uint32_t bytes) { sizes_.set(kernel, bytes); });
  }

 private:
  StackSizes& sizes_;
};

}  // namespace

std::unique_ptr<Feature> make_stack_size_reader(const FeatureSetup& setup) {
  return std::make_unique<StackSizeReader>(setup);
}

}  // namespace gputime
