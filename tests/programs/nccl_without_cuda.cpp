// Calls the double of NCCL with no driver under it, so that the real nsys can record its payloads.
#include "../double/nccl.cpp"

void double_init() {}
int double_launch(const char*, const char*, uint64_t, uint32_t, uint32_t, uint32_t) { return 0; }

int main() {
  const uint64_t world = ~0ull, pair = 8;
  nccl_init(world, 8);
  nccl_call("AllReduce", world, 4096, 1, true);
  nccl_call("Send", pair, 30, 1, true);
  nccl_call("AllGather", world, 1ull << 33, 1, true);
}
