// Remembers where each node of a graph was captured, so that its replayed work can be put there.
// It also does so between recording windows, because servers capture their graphs at start-up.
#include "session/feature.hpp"
#include "stacks/origins.hpp"

namespace gputime {
namespace {

// Instantiating or cloning a graph announces its copies of the nodes as newly created too.
thread_local int calls_that_copy = 0;

class GraphOrigins final : public Feature {
 public:
  explicit GraphOrigins(const FeatureSetup& setup)
      : node_id_(setup.cupti.get_graph_node_id),
        origins_(setup.origins),
        stacks_(setup.sink.graph_node_stacks()) {}

  bool wants_call(const ApiFunction& function) const override { return function.copies_graph; }

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING;
  }

  void on_call(const ApiFunction&, const CUpti_CallbackData& call) override {
    calls_that_copy =
        std::max(0, calls_that_copy + (call.callbackSite == CUPTI_API_ENTER ? 1 : -1));
  }

  void on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource) override {
    const auto* graph = static_cast<const CUpti_GraphData*>(resource->resourceDescriptor);
    uint64_t node, original;
    if (!graph || !graph->node || node_id_(graph->node, &node) != CUPTI_SUCCESS) return;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) {
      stacks_.retire(node);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
      if (graph->originalNode && node_id_(graph->originalNode, &original) == CUPTI_SUCCESS) {
        stacks_.add(node, stacks_.find(original));
      }
    } else if (ThreadState* const thread = calls_that_copy ? nullptr : Recorder::this_thread()) {
      stacks_.add(node, origins_.of_graph_node(*thread));
    }
  }

 private:
  const decltype(&cuptiGetGraphNodeId) node_id_;
  Origins& origins_;
  GraphNodeStacks& stacks_;
};

}  // namespace

std::unique_ptr<Feature> make_graph_origins(const FeatureSetup& setup) {
  return setup.cupti.get_graph_node_id ? std::make_unique<GraphOrigins>(setup) : nullptr;
}

}  // namespace gputime
