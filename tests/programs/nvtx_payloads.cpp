// Every form of NVTX call that takes a payload, through NVIDIA's own headers, with no CUDA.
#include <nvtx3/nvToolsExtPayload.h>

#include <cstdio>

struct Step {
  int32_t number;
  const char* message;
};

int main() {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  const nvtxPayloadSchemaEntry_t entries[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_INT32, "number"},
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "message"}};
  nvtxPayloadSchemaAttr_t schema{};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE;
  schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
  schema.entries = entries;
  schema.numEntries = 2;
  schema.payloadStaticSize = sizeof(Step);
  Step step;
  const nvtxPayloadData_t payload{nvtxPayloadSchemaRegister(domain, &schema), sizeof step, &step};

  // As NCCL does: an ordinary push, and a pop with a payload.
  nvtxEventAttributes_t plain{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  plain.messageType = NVTX_MESSAGE_TYPE_ASCII;
  plain.message.ascii = "init";
  nvtxDomainRangePushEx(domain, &plain);
  step = {1, "ignored"};
  nvtxRangePopPayload(domain, &payload, 1);

  step = {2, "pushed"};
  nvtxRangePushPayload(domain, &payload, 1);
  nvtxDomainRangePop(domain);
  step = {3, "started"};
  nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &payload, 1), &payload, 1);
  step = {4, "marked"};
  nvtxMarkPayload(domain, &payload, 1);
  std::printf("%d\n", nvtxDomainIsEnabled(domain));
}
