// Thousands of tiny kernels, each launched on its own. The fix replays them as a graph.
#include "common.cuh"

int main(int count, char**) {
  const bool fixed = count > 1;
  float* values = device_floats(1 << 15);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  const auto step = [&] {
    for (int i = 0; i < 100; ++i) scale<<<256, 128, 0, stream>>>(values, 1 << 15, 1);
  };

  cudaGraphExec_t recorded_step = nullptr;
  if (fixed) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    step();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&recorded_step, graph, 0);
  }
  for (int i = 0; i < 200; ++i) fixed ? void(cudaGraphLaunch(recorded_step, stream)) : step();
  return cudaDeviceSynchronize();
}
