// Graphs that CUPTI traces in unusual ways. Each is launched five times. The program prints how
// many kernels ran.
#include <cuda_profiler_api.h>

#include <string>

#include "counted.cuh"

constexpr int kLaunches = 5;
cudaStream_t stream;

template <class Body>
cudaGraph_t captured(Body body, cudaGraph_t graph = nullptr) {
  if (!graph) CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  body();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instance(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t made;
  CHECK(cudaGraphInstantiateWithFlags(&made, graph, flags));
  return made;
}

__global__ void launch_graph(cudaGraphExec_t graph) {
  count_kernel();
  cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}

cudaGraphExec_t launching_another() {
  const cudaGraph_t three = captured([] {
    for (int kernel = 0; kernel < 3; ++kernel) counted<<<1, 1, 0, stream>>>(100'000);
  });
  const cudaGraphExec_t inner = instance(three, cudaGraphInstantiateFlagDeviceLaunch);
  CHECK(cudaGraphUpload(inner, stream));
  return instance(captured([&] { launch_graph<<<1, 1, 0, stream>>>(inner); }));
}

__global__ void iterate(cudaGraphConditionalHandle goes_on) {
  count_kernel(100'000);
  cudaGraphSetConditional(goes_on, kernels_run % 10 != 0);
}

cudaGraphExec_t conditional(cudaGraphConditionalNodeType type, bool holds) {
  cudaGraph_t graph;
  CHECK(cudaGraphCreate(&graph, 0));
  cudaGraphConditionalHandle handle;
  CHECK(cudaGraphConditionalHandleCreate(&handle, graph, holds, cudaGraphCondAssignDefault));
  cudaGraphNodeParams node{cudaGraphNodeTypeConditional};
  node.conditional.handle = handle;
  node.conditional.type = type;
  node.conditional.size = 1;
  cudaGraphNode_t added;
  CHECK(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
  captured([&] { iterate<<<1, 1, 0, stream>>>(handle); }, node.conditional.phGraph_out[0]);
  return instance(graph);
}

cudaGraphExec_t only_memory_nodes() {
  return instance(captured([] {
    void* bytes;
    CHECK(cudaMallocAsync(&bytes, 1 << 20, stream));
    CHECK(cudaFreeAsync(bytes, stream));
  }));
}

int main(int, char** arguments) {
  const std::string kind = arguments[1];
  CHECK(cudaStreamCreate(&stream));
  const cudaGraphExec_t graph = kind == "from_gpu" ? launching_another()
                                : kind == "while"  ? conditional(cudaGraphCondTypeWhile, true)
                                : kind == "if"     ? conditional(cudaGraphCondTypeIf, true)
                                : kind == "false"  ? conditional(cudaGraphCondTypeIf, false)
                                : kind == "memory"
                                    ? only_memory_nodes()
                                    : instance(captured([] { counted<<<1, 1, 0, stream>>>(0); }));
  cudaProfilerStart();
  for (int launch = 0; launch < kLaunches; ++launch) CHECK(cudaGraphLaunch(graph, stream));
  print_kernels_run();
}
