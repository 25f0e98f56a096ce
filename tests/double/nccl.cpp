// NCCL as a profiler sees it: NVTX ranges with payloads, and a launch when the outermost group
// ends.
#include <nvtx3/nvToolsExtPayload.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "driver.hpp"

namespace {

using Entry = nvtxPayloadSchemaEntry_t;
constexpr uint32_t kStream = 20;

const nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
int depth = 0;
std::string pending;
uint64_t pending_ns;

uint64_t schema_of(const std::vector<Entry>& entries) {
  nvtxPayloadSchemaAttr_t schema{};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
  schema.entries = entries.data();
  schema.numEntries = entries.size();
  return nvtxPayloadSchemaRegister(domain, &schema);
}

void push(const char* name, const nvtxPayloadData_t* payload = nullptr) {
  nvtxEventAttributes_t range{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  if (payload) {
    range.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    range.reserved0 = 1;
    range.payload.ullValue = reinterpret_cast<uintptr_t>(payload);
  }
  nvtxDomainRangePushEx(domain, &range);
}

void launch_and_pop() {
  if (depth == 0 && !pending.empty()) {
    double_launch("cuLaunchKernel", pending.c_str(), pending_ns, kStream, 16, 512);
    pending.clear();
  }
  nvtxDomainRangePop(domain);
}

}  // namespace

extern "C" {

void nccl_init(uint64_t communicator, int ranks) {
  static const uint64_t schema =
      schema_of({{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID"},
                 {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "No. of ranks"}});
  const struct {
    uint64_t communicator;
    int ranks;
  } data{communicator, ranks};
  const nvtxPayloadData_t payload{schema, sizeof data, &data};
  double_init();
  push("ncclCommInitRank");
  nvtxRangePopPayload(domain, &payload, 1);
}

void nccl_call(const char* operation, uint64_t communicator, uint64_t bytes, uint64_t ns,
               int has_known_schema) {
  static const uint64_t schema =
      schema_of({{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID"},
                 {0, NVTX_PAYLOAD_ENTRY_TYPE_SIZE, "Message size [bytes]"}});
  const uint64_t data[] = {communicator, bytes};
  const nvtxPayloadData_t payload{has_known_schema ? schema : 12345, sizeof data, data};
  const std::string name = operation;
  push(("nccl" + name).c_str(), &payload);
  pending = "ncclDevKernel_" + (name == "Send" || name == "Recv" ? "SendRecv" : name);
  pending_ns = ns;
  launch_and_pop();
}

void nccl_group_start() {
  push("ncclGroupStart");
  ++depth;
  nvtxDomainRangePop(domain);
}

void nccl_group_end() {
  push("ncclGroupEnd");
  --depth;
  launch_and_pop();
}

// Each payload has exactly its stated size on the heap, so that a sanitizer sees any read past it.
void nccl_push_random_payloads(int seed, int rounds) {
  std::mt19937_64 chance(seed);
  const auto any = [&](std::vector<uint64_t> values) { return values[chance() % values.size()]; };
  const char* const names[] = {
      "NCCL communicator ID", "Message size [bytes]", "No. of ranks", "Peer rank", "", nullptr};
  while (rounds--) {
    std::vector<Entry> entries(1 + chance() % 6);
    for (Entry& entry : entries) {
      // A message is a pointer that the program vouches for, so none is made up.
      entry = {any({0, 0, 0, chance() & ~(3ull << 10)}),
               any({chance() % 24, chance() % 24, chance()}), names[chance() % 6]};
      entry.arrayOrUnionDetail = any({0, 2, chance()});
      entry.offset = any({0, 0, chance() % 64, -(chance() % 16), chance()});
    }
    std::vector<unsigned char> data(chance() % 48);
    for (unsigned char& byte : data) byte = any({0, 255, chance()});
    const nvtxPayloadData_t payload{schema_of(entries), data.size(), data.data()};
    push("ncclAllReduce", &payload);
    nvtxRangePopPayload(domain, &payload, 1);
  }
}
}
