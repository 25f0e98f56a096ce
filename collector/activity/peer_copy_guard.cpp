// Stops tracing copies between GPUs before the program instantiates or updates a graph.
//
// While those copies are traced, launching one of JAX's graphs reads freed memory, and the program
// ends with a launch failure or a segfault. Stopping only at a graph's first update is too late.
// When gputime attaches to a running process, graphs may exist already, so it never starts.
#include <atomic>

#include "session/feature.hpp"

namespace gputime {
namespace {

class PeerCopyGuard final : public Feature {
 public:
  explicit PeerCopyGuard(const FeatureSetup& setup)
      : kinds_(setup.activity_kinds), sink_(setup.sink) {
    if (setup.settings.in_process) give_up();
  }

  bool wants_call(const ApiFunction& function) const override { return function.readies_graph; }

  void start() override {
    if (has_given_up_) leave_note();  // each recording has its own notes
  }

  void on_call(const ApiFunction&, const CUpti_CallbackData&) override {
    if (!has_given_up_) give_up();
  }

 private:
  void give_up() {
    kinds_.remove_for_good(CUPTI_ACTIVITY_KIND_MEMCPY2);
    leave_note();
    has_given_up_ = true;  // last, so that no other thread goes ahead while they are still traced
  }

  void leave_note() const { sink_.note(Note::kPeerCopies, "given up"); }

  ActivityKinds& kinds_;
  const FeatureSink sink_;
  std::atomic<bool> has_given_up_{false};
};

}  // namespace

std::unique_ptr<Feature> make_peer_copy_guard(const FeatureSetup& setup) {
  return std::make_unique<PeerCopyGuard>(setup);
}

}  // namespace gputime
