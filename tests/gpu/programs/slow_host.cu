// Prepares each piece of input on the CPU while the GPU waits.
__global__ void consume(float value, float* total) { atomicAdd(total, value); }

__attribute__((noinline)) float prepare(int step) {
  float sum = step;
  for (unsigned place = 0; place < 20'000'000; ++place) sum = sum * 0.5f + place;  // slow
  return sum;
}

int main() {
  float* total;
  cudaMalloc(&total, sizeof *total);
  for (int step = 0; step < 20; ++step) {
    consume<<<132, 128>>>(prepare(step), total);
    cudaDeviceSynchronize();
  }
  return cudaGetLastError();
}
