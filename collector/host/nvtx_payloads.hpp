// Reads the events that NVTX's payload extension describes with the program's own structs.
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtPayload.h>

#include <optional>
#include <string_view>

#include "host/events.hpp"

namespace gputime {

// Returns the schema's id. `types` is the extension's table of sizes and alignments, or null.
uint64_t register_schema(const RangeDomain* domain, const nvtxPayloadSchemaAttr_t& schema,
                         const nvtxPayloadEntryTypeInfo_t* types);

// Returns the entry that is flagged as the message, or else the schema's name. It takes no lock.
std::string_view message_in(const RangeDomain* domain, const nvtxPayloadData_t* payloads,
                            size_t count);

// Returns what one of NCCL's payloads says, or nothing for any other. It takes no lock.
std::optional<CollectiveCall> collective_in(const RangeDomain* domain,
                                            const nvtxPayloadData_t& payload);

}  // namespace gputime
