// nvcc -lineinfo
// Two kernels for each flaw that lies inside a kernel, and their mended forms. A comment with a
// kernel's name marks its flawed line. Usage: kernel_flaws [--once] KERNEL...
#include <cstdio>
#include <cstring>

constexpr int kSide = 4096, kCount = kSide * kSide, kBlock = 256, kRounds = 64;

#define KERNEL(name) \
  extern "C" __global__ void name(const float* in, float* out, int count, int side)

__device__ inline int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(strided) {
  const int i = place();
  if (i >= count) return;
  const float value = in[i % side * side + i / side];  // strided
  out[i] = 2 * value;
}

KERNEL(strided_mended) {
  const int i = place();
  if (i < count) out[i] = 2 * in[i / side * side + i % side];
}

KERNEL(row_sums) {
  float sum = 0;
  const size_t row = place() & (side - 1);
  for (int column = 0; column < kRounds; ++column) {
    const float value = in[row * side + column * 33];  // row_sums
    sum += value;
  }
  out[place()] = sum;
}

KERNEL(row_sums_mended) {
  float sum = 0;
  const size_t column = place() & (side - 1);
  for (size_t row = 0; row < kRounds; ++row) sum += in[row * 33 * side + column];
  out[place()] = sum;
}

template <int kWidth>
__device__ inline void sum_tile(const float* in, float* out) {
  __shared__ float tile[32][kWidth];
  for (int row = threadIdx.x / 32; row < 32; row += kBlock / 32)
    tile[row][threadIdx.x % 32] = in[place()];
  __syncthreads();
  float sum = 0;
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
    sum += tile[threadIdx.x % 32][round % 32];  // columns
  }
  out[place()] = sum;
}

KERNEL(columns) { sum_tile<32>(in, out); }
KERNEL(columns_mended) { sum_tile<33>(in, out); }

template <int kEach, int kNext>
__device__ inline void count_privately(const float* in, float* out) {
  __shared__ float bins[16 * kBlock];
  volatile float* const own = bins + threadIdx.x * kEach;
  const float value = in[place()];
  for (int round = 0; round < kRounds; ++round) {
    own[round % 16 * kNext] = value + round;  // private_bins
  }
  out[place()] = own[0];
}

KERNEL(private_bins) { count_privately<16, 1>(in, out); }
KERNEL(private_bins_mended) { count_privately<1, kBlock>(in, out); }

KERNEL(constants) {
  float x = in[place()];
  for (int round = 0; round < kRounds; ++round) {
    x = x * 0.999 + 0.1;  // constants
  }
  out[place()] = x;
}

KERNEL(constants_mended) {
  float x = in[place()];
  for (int round = 0; round < kRounds; ++round) x = x * 0.999f + 0.1f;
  out[place()] = x;
}

KERNEL(quotients) {
  float x = in[place()];
  for (int round = 0; round < kRounds; ++round) {
    x = 1.0 / (1.5 + x);  // quotients
  }
  out[place()] = x;
}

KERNEL(quotients_mended) {
  float x = in[place()];
  for (int round = 0; round < kRounds; ++round) x = 1.0f / (1.5f + x);
  out[place()] = x;
}

KERNEL(one_sum) {
  const float value = in[place()];
  atomicAdd(out, value);  // one_sum
}

KERNEL(one_sum_mended) {
  __shared__ float sums[kBlock / 32];
  float value = in[place()];
  for (int gap = 16; gap; gap /= 2) value += __shfl_down_sync(~0u, value, gap);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < kBlock / 32; ++warp) value += sums[warp];
  atomicAdd(out + blockIdx.x % 1024 * 32, value);
}

KERNEL(tickets) {
  const float value = in[place()];
  const float before = atomicAdd(out + threadIdx.x % 4, value);  // tickets
  out[4 + place() / 2] = before;
}

KERNEL(tickets_mended) { out[place()] = atomicAdd(out + place(), in[place()]); }

KERNEL(window) {
  float last[32] = {};
  const float x = in[place()];
  for (int round = 0; round < kRounds; ++round) {
    last[(round * side + round) % 32] += x;  // window
  }
  out[place()] = last[side % 31];
}

KERNEL(window_mended) {
  float last[32] = {}, sum = 0;
  const float x = in[place()];
#pragma unroll
  for (int round = 0; round < kRounds; ++round) last[round % 32] += x * round;
#pragma unroll
  for (const float each : last) sum += each;
  out[place()] = sum;
}

KERNEL(lookups) {
  float table[64], sum = 0;
  const float x = in[place()];
  for (int each = 0; each < 64; ++each) table[each] = x * each;
  for (int round = 0; round < 4 * kRounds; ++round) {
    const float entry = table[round * (side + 5) & 63];  // lookups
    sum += entry;
  }
  out[place()] = sum;
}

KERNEL(lookups_mended) {
  float sum = 0;
  const float x = in[place()];
  for (int round = 0; round < 4 * kRounds; ++round) sum += x * (round * (side + 5) & 63);
  out[place()] = sum;
}

template <int kRun>
__device__ inline void take_sides(const float* in, float* out, int rounds) {
  float x = in[place()];
  if (threadIdx.x / kRun % 2) {  // sides
    for (int round = 0; round < rounds; ++round) x = x * x + 0.25f;
  } else {
    for (int round = 0; round < rounds; ++round) x = x * 0.5f - x * x;
  }
  out[place()] = x;
}

KERNEL(sides) { take_sides<1>(in, out, side / 16); }
KERNEL(sides_mended) { take_sides<32>(in, out, side / 16); }

KERNEL(leaders) {
  if (place() % 8) return;  // leaders
  float x = in[place() / 8];
  for (int round = 0; round < side / 16; ++round) x = x * x + 0.25f;
  out[place() / 8] = x;
}

KERNEL(leaders_mended) {
  if (place() >= count / 8) return;
  float x = in[place()];
  for (int round = 0; round < side / 16; ++round) x = x * x + 0.25f;
  out[place()] = x;
}

#define PAIR(name) \
  {#name, name}, { #name "_mended", name##_mended }

int main(int count, char** arguments) {
  const struct {
    const char* name;
    void (*kernel)(const float*, float*, int, int);
  } kernels[] = {PAIR(strided),   PAIR(row_sums),  PAIR(columns), PAIR(private_bins),
                 PAIR(constants), PAIR(quotients), PAIR(one_sum), PAIR(tickets),
                 PAIR(window),    PAIR(lookups),   PAIR(sides),   PAIR(leaders)};
  float *in, *out;
  cudaMalloc(&in, kCount * sizeof(float)), cudaMalloc(&out, kCount * sizeof(float));
  cudaMemset(in, 0, kCount * sizeof(float));
  const int launches = std::strcmp(arguments[1], "--once") ? 40 : 1;
  for (int argument = 1; argument < count; ++argument) {
    for (const auto& each : kernels) {
      if (std::strcmp(each.name, arguments[argument])) continue;
      for (int launch = 0; launch < launches; ++launch)
        each.kernel<<<kCount / kBlock, kBlock>>>(in, out, kCount, kSide);
    }
  }
  return cudaDeviceSynchronize();
}
