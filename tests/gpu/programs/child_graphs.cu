// A graph with child graphs, which are added in another order than they were captured or run in.
// One has a child of its own.
#include <nvtx3/nvToolsExt.h>

#include "counted.cuh"

template <int kNumber>
__global__ void part() {
  count_kernel();
}

cudaStream_t stream;

template <int kNumber>
cudaGraph_t captured(const char* range) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  nvtxRangePushA(range);
  for (int each = 0; each < kNumber; ++each) part<kNumber><<<1, 1, 0, stream>>>();
  nvtxRangePop();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

int main() {
  CHECK(cudaStreamCreate(&stream));
  const cudaGraph_t one = captured<1>("one"), two = captured<2>("two");
  const cudaGraph_t three = captured<3>("three"), parent = captured<4>("four");
  cudaGraphNode_t nodes[3], grandchild;
  CHECK(cudaGraphAddChildGraphNode(&grandchild, three, nullptr, 0, captured<5>("five")));
  CHECK(cudaGraphAddChildGraphNode(&nodes[0], parent, nullptr, 0, two));
  CHECK(cudaGraphAddChildGraphNode(&nodes[1], parent, nullptr, 0, three));
  CHECK(cudaGraphAddChildGraphNode(&nodes[2], parent, nullptr, 0, one));
#if CUDART_VERSION >= 13000
  CHECK(cudaGraphAddDependencies(parent, &nodes[2], &nodes[0], nullptr, 1));
#else
  CHECK(cudaGraphAddDependencies(parent, &nodes[2], &nodes[0], 1));
#endif
  cudaGraphExec_t instance;
  CHECK(cudaGraphInstantiateWithFlags(&instance, parent, 0));
  CHECK(cudaGraphLaunch(instance, stream));
  CHECK(cudaDeviceSynchronize());
}
