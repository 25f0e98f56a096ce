// Copies between every two kinds of memory, in each direction that CUDA accepts for them. Some of
// these never reach the GPU, and so leave no record.
#include "counted.cuh"

int main() {
  constexpr size_t kBytes = 1 << 20;
  char *pageable = new char[2 * kBytes](), *pinned, *device, *managed;
  cudaStream_t stream;
  CHECK(cudaMallocHost(&pinned, 2 * kBytes));
  CHECK(cudaMalloc(&device, 2 * kBytes));
  CHECK(cudaMallocManaged(&managed, 2 * kBytes));
  CHECK(cudaStreamCreate(&stream));
  for (char* const from : {pageable, pinned, device, managed}) {
    for (char* const to : {pageable, pinned, device, managed}) {
      for (int direction = cudaMemcpyHostToHost; direction <= cudaMemcpyDefault; ++direction) {
        const auto kind = cudaMemcpyKind(direction);
        for (const size_t bytes : {size_t(0), size_t(4), kBytes}) {
          cudaMemcpy(to + kBytes, from, bytes, kind);
          cudaMemcpyAsync(to + kBytes, from, bytes, kind, stream);
          CHECK(cudaStreamSynchronize(stream));
        }
      }
    }
  }
  cudaGraph_t never_launched;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, stream));
  CHECK(cudaStreamEndCapture(stream, &never_launched));
  counted<<<1, 1>>>(0);
  print_kernels_run();
}
