// CUDA graphs, as CUPTI 13.0 shows them on an H100: every node is announced as a kernel node, an
// instance has copies of the nodes, and the kernels of a conditional node have no correlation id.
// The nodes of child graphs come after an instance's own, unannounced.
#include <deque>
#include <vector>

#include "cupti_state.hpp"
#include "driver.hpp"

namespace {

constexpr uint32_t kStream = 7;

struct Node {
  std::string symbol;
  uint64_t ns;
  uint32_t runs;
  bool is_conditional;
  std::vector<Node> children{};
};

struct Graph {
  uint64_t id;
  std::vector<Node> nodes;
};

std::deque<Graph>& graphs = *new std::deque<Graph>;
Graph* capturing = nullptr;

Graph& new_graph() { return graphs.emplace_back(Graph{graphs.size() + 1, {}}); }
uint64_t node_id(const Graph& graph, size_t place) { return graph.id << 32 | place; }

void add_node(Graph& graph, const Node& node, const Graph* original = nullptr) {
  CUpti_GraphData data{};
  data.graph = reinterpret_cast<CUgraph>(&graph);
  data.node = reinterpret_cast<CUgraphNode>(node_id(graph, graph.nodes.size()));
  fake::announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &data);
  if (original) {
    data.originalNode = reinterpret_cast<CUgraphNode>(node_id(*original, graph.nodes.size()));
    fake::announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &data);
  }
  graph.nodes.push_back(node);
}

void capture_in(const char* call, const Node& node) {
  fake::api_call(call, nullptr, nullptr, [&](uint32_t) { return add_node(*capturing, node), 0; });
}

void add_by_driver(const char* call, CUgraphNodeParams kind, const Node& node) {
  const auto made = reinterpret_cast<CUgraphNode>(node_id(*capturing, capturing->nodes.size()));
  const void* const parameters[] = {&made, capturing, nullptr, nullptr, kind.graph.graph, &kind};
  fake::api_call(call, parameters, nullptr,
                 [&](uint32_t) { return add_node(*capturing, node), 0; });
}

void run(const Node& node, uint32_t correlation, uint64_t id) {
  for (uint32_t each = 0; each < node.runs; ++each) {
    fake::run_kernel(node.is_conditional ? 0 : correlation, node.symbol.c_str(), node.ns, kStream,
                     1000, 256, id);
  }
}

// `next` is the id of the first of them, and moves past the last.
void run_merged(const std::vector<Node>& children, uint32_t correlation, uint64_t& next) {
  for (const Node& child : children) run(child, correlation, next++);
  for (const Node& child : children) run_merged(child.children, correlation, next);
}

}  // namespace

bool fake::capture_kernel(const char* symbol, uint64_t ns) {
  if (capturing) add_node(*capturing, {symbol, ns, 1, false});
  return capturing;
}

int double_begin_capture() {
  double_call("cudaStreamBeginCapture", "cuStreamBeginCapture", 0, 0);
  capturing = &new_graph();
  return capturing->id;
}

void double_end_capture() {
  capturing = nullptr;
  double_call("cudaStreamEndCapture", "cuStreamEndCapture", 0, 0);
}

void double_capture_allocation() { capture_in("cudaMallocAsync", {"", 0, 0, false}); }

void double_capture_loop(const char* symbol, uint64_t ns, uint32_t iterations) {
  fake::api_call("cudaGraphAddNode", nullptr, nullptr, [&](uint32_t) {
    add_by_driver("cuGraphAddNode", {CU_GRAPH_NODE_TYPE_CONDITIONAL},
                  {symbol, ns, iterations, true});
    return 0;
  });
}

void double_capture_child(const char* call, uint32_t number) {
  CUgraphNodeParams kind{CU_GRAPH_NODE_TYPE_GRAPH};
  kind.graph.graph = reinterpret_cast<CUgraph>(&graphs[number - 1]);
  add_by_driver(call, kind, {"", 0, 0, false, graphs[number - 1].nodes});
}

int double_instantiate(uint32_t number) {
  const Graph& graph = graphs[number - 1];
  Graph* instance = nullptr;
  const void* const parameters[] = {&instance, &graph};
  fake::api_call("cudaGraphInstantiate", parameters, nullptr, [&](uint32_t) {
    instance = &new_graph();
    for (const Node& node : graph.nodes) add_node(*instance, node, &graph);
    return 0;
  });
  return instance->id;
}

void double_disable_nodes(uint32_t number) {
  const void* const parameters[] = {&graphs[number - 1]};
  fake::api_call("cudaGraphNodeSetEnabled", parameters, nullptr, [&](uint32_t) {
    for (Node& node : graphs[number - 1].nodes) node.runs = 0;
    return 0;
  });
}

void double_replay(uint32_t number) {
  const Graph& graph = graphs[number - 1];
  const void* const parameters[] = {&graph};
  fake::api_call("cudaGraphLaunch", parameters, nullptr, [&](uint32_t) {
    return fake::api_call("cuGraphLaunch", parameters, nullptr, [&](uint32_t correlation) {
      uint64_t merged = node_id(graph, graph.nodes.size());
      for (size_t place = 0; place < graph.nodes.size(); ++place) {
        const Node& node = graph.nodes[place];
        run(node, correlation, node.is_conditional ? merged++ : node_id(graph, place));
        run_merged(node.children, correlation, merged);
      }
      return 0;
    });
  });
}
