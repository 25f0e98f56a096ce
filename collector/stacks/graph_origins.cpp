// Remembers where each node of a graph was captured, so that its replayed work can be put there.
// It also does so between recording windows, because servers capture their graphs at start-up.
#include "session/feature.hpp"
#include "stacks/child_graphs.hpp"
#include "stacks/origins.hpp"

namespace gputime {
namespace {

// Instantiating or cloning a graph announces its copies of the nodes as newly created too.
thread_local int calls_that_copy = 0;
thread_local CUgraph being_instantiated = nullptr;

class GraphOrigins final : public Feature {
 public:
  explicit GraphOrigins(const FeatureSetup& setup)
      : node_id_(setup.cupti.get_graph_node_id),
        origins_(setup.origins),
        stacks_(setup.sink.graph_node_stacks()),
        children_(stacks_) {}

  bool wants_call(const ApiFunction& function) const override {
    return function.copies_graph || function.node_parameters_argument >= 0;
  }

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING ||
           id == CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING;
  }

  void on_call(const ApiFunction& function, const CUpti_CallbackData& call) override {
    const bool enters = call.callbackSite == CUPTI_API_ENTER;
    if (function.copies_graph) calls_that_copy = std::max(0, calls_that_copy + (enters ? 1 : -1));
    if (!call.functionParams) return;
    if (function.graph_effect == GraphEffect::kInstantiates) {
      being_instantiated = enters ? argument<CUgraph>(call.functionParams, 1) : nullptr;
    } else if (succeeded(call)) {
      note_child(function, call.functionParams);
    }
  }

  void on_resource_event(CUpti_CallbackIdResource id, const CUpti_ResourceData* resource) override {
    const auto* data = static_cast<const CUpti_GraphData*>(resource->resourceDescriptor);
    if (!data) return;
    if (id == CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING) return children_.forget(data->graph);
    uint64_t node, original;
    if (!find_id(data->node, node)) return;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) {
      stacks_.retire(node);
      if (!calls_that_copy) children_.node_destroyed(data->graph, node);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
      if (!find_id(data->originalNode, original)) return;
      stacks_.add(node, stacks_.find(original));
      children_.node_instantiated(being_instantiated, original, node);
    } else if (!calls_that_copy) {
      children_.node_added(data->graph, node);
      if (ThreadState* const thread = Recorder::this_thread()) {
        stacks_.add(node, origins_.of_graph_node(*thread));
      }
    }
  }

 private:
  bool find_id(CUgraphNode node, uint64_t& id) const {
    return node && node_id_(node, &id) == CUPTI_SUCCESS;
  }

  // The runtime's functions call the driver's, and their arguments differ between its releases.
  void note_child(const ApiFunction& function, const void* arguments) {
    CUgraph child = nullptr;
    if (function.name == "cuGraphAddChildGraphNode") {
      child = argument<CUgraph>(arguments, 4);
    } else if (const int place = function.node_parameters_argument; place >= 0) {
      const auto* const parameters = argument<const CUgraphNodeParams*>(arguments, place);
      if (parameters->type == CU_GRAPH_NODE_TYPE_GRAPH) child = parameters->graph.graph;
      if (parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
        children_.lose_order(argument<CUgraph>(arguments, 1));
      }
    }
    if (uint64_t node; child && find_id(*argument<const CUgraphNode*>(arguments, 0), node)) {
      children_.child_added(argument<CUgraph>(arguments, 1), node, child);
    }
  }

  const decltype(&cuptiGetGraphNodeId) node_id_;
  Origins& origins_;
  GraphNodeStacks& stacks_;
  ChildGraphs children_;
};

}  // namespace

std::unique_ptr<Feature> make_graph_origins(const FeatureSetup& setup) {
  return setup.cupti.get_graph_node_id ? std::make_unique<GraphOrigins>(setup) : nullptr;
}

}  // namespace gputime
