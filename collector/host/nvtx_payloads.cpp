#include "host/nvtx_payloads.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

#include "host/nvtx_names.hpp"

namespace gputime {
namespace {

using Entry = nvtxPayloadSchemaEntry_t;

// NCCL's schemas differ by operation and by release, so its entries are known by their names.
enum NcclField { kCommunicator, kBytes, kRanks, kPeer, kNcclFields };
constexpr std::string_view kNcclNames[kNcclFields] = {
    "NCCL communicator ID", "Message size [bytes]", "No. of ranks", "Peer rank"};
constexpr std::string_view kAllDevices = "No. of devices";  // of ncclCommInitAll
struct Number {
  uint64_t offset = 0, size = 0;  // a size of 0 means that the schema lacks it
};

struct Schema {
  const RangeDomain* domain;
  uint64_t id;
  const std::string* name;
  std::optional<Entry> message;  // with its offset worked out
  Number nccl[kNcclFields];
  const Schema* earlier;
};

std::atomic<const Schema*> newest_schema{nullptr};
std::atomic<uint64_t> next_id{NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START};

bool is_narrow_string(const Entry& entry) {
  return entry.type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING ||
         entry.type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8;
}

// A string with no length, and no flag that gives it one, is a pointer.
bool is_pointer(const Entry& entry) {
  const bool is_in_place =
      entry.arrayOrUnionDetail || entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY;
  return entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER ||
         entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE ||
         (is_narrow_string(entry) && !is_in_place);
}

// Returns a size of 0 where it depends on the data, or on another schema.
std::pair<uint64_t, uint64_t> size_and_alignment(const Entry& entry,
                                                 const nvtxPayloadEntryTypeInfo_t* types) {
  if (is_pointer(entry)) return {sizeof(void*), alignof(void*)};
  const uint64_t array = entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY;
  const bool is_fixed = !array || array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE;
  if (is_narrow_string(entry)) return {is_fixed ? entry.arrayOrUnionDetail : 0, 1};
  if (!types || !entry.type || entry.type >= types[0].size || !is_fixed) return {0, 1};
  return {types[entry.type].size * (array ? entry.arrayOrUnionDetail : 1),
          std::max<uint64_t>(1, types[entry.type].align)};
}

void find_entries(const nvtxPayloadSchemaAttr_t& schema, const nvtxPayloadEntryTypeInfo_t* types,
                  Schema& found) {
  const auto has = [&](uint64_t field) { return schema.fieldMask & field; };
  if (!has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) || !schema.entries) return;
  const size_t count = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) ? schema.numEntries : 0;
  const uint64_t packing = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT) ? schema.packAlign : 0;

  std::optional<uint64_t> end = 0;  // of the entry before
  for (size_t place = 0; count ? place < count : schema.entries[place].type; ++place) {
    Entry entry = schema.entries[place];
    auto [size, alignment] = size_and_alignment(entry, types);
    if (packing) alignment = std::min(alignment, packing);
    const bool is_placed = entry.offset || end;
    if (!entry.offset && end) entry.offset = (*end + alignment - 1) / alignment * alignment;
    end = is_placed && size ? std::optional(entry.offset + size) : std::nullopt;

    constexpr uint64_t kPurpose = 3 << 10;
    if (is_placed && !found.message &&
        (entry.flags & kPurpose) == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE &&
        (is_narrow_string(entry) ||
         entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE))
      found.message = entry;

    const bool is_number = (size == 4 || size == 8) && !entry.flags && !is_narrow_string(entry);
    for (int field = 0; is_placed && is_number && entry.name && field < kNcclFields; ++field) {
      const bool counts_devices = field == kRanks && kAllDevices == entry.name;
      if (kNcclNames[field] == entry.name || counts_devices)
        found.nccl[field] = {entry.offset, size};
    }
  }
}

const Schema* schema_of(const RangeDomain* domain, const nvtxPayloadData_t& payload) {
  const Schema* schema = newest_schema;
  while (schema && (schema->id != payload.schemaId || schema->domain != domain)) {
    schema = schema->earlier;
  }
  return schema;
}

uint64_t read_number(Number number, const nvtxPayloadData_t& payload) {
  if (!number.size || !payload.payload || number.offset > payload.size ||
      number.size > payload.size - number.offset)
    return kNull64;
  uint64_t value = 0;
  std::memcpy(&value, static_cast<const char*>(payload.payload) + number.offset, number.size);
  return value;
}

std::string_view read_message(const Entry& entry, const nvtxPayloadData_t& payload) {
  if (!payload.payload || entry.offset >= payload.size) return {};
  const char* const start = static_cast<const char*>(payload.payload) + entry.offset;
  size_t room = payload.size - entry.offset;
  if (!is_pointer(entry)) {
    const bool is_fixed = size_and_alignment(entry, nullptr).first;
    room = std::min<size_t>(room, is_fixed ? entry.arrayOrUnionDetail : 8 << 10);
    return {start, strnlen(start, room)};
  }
  const char* text = nullptr;
  if (room >= sizeof text) std::memcpy(&text, start, sizeof text);
  if (!text) return {};
  return is_narrow_string(entry) ? std::string_view(text)
                                 : *reinterpret_cast<const std::string*>(text);
}

}  // namespace

uint64_t register_schema(const RangeDomain* domain, const nvtxPayloadSchemaAttr_t& from,
                         const nvtxPayloadEntryTypeInfo_t* types) {
  const bool has_id = from.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID && from.schemaId;
  const bool has_name = from.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME && from.name;
  auto* const schema = new Schema{domain,
                                  has_id ? from.schemaId : next_id++,
                                  register_string(has_name ? from.name : ""),
                                  {},
                                  {},
                                  nullptr};
  find_entries(from, types, *schema);
  while (!newest_schema.compare_exchange_weak(schema->earlier, schema)) {
  }
  return schema->id;
}

std::string_view message_in(const RangeDomain* domain, const nvtxPayloadData_t* payloads,
                            size_t count) {
  std::string_view schema_name;
  for (size_t place = 0; payloads && place < count; ++place) {
    const Schema* const schema = schema_of(domain, payloads[place]);
    if (schema && schema->message) return read_message(*schema->message, payloads[place]);
    if (schema && schema_name.empty()) schema_name = *schema->name;
  }
  return schema_name;
}

std::optional<CollectiveCall> collective_in(const RangeDomain* domain,
                                            const nvtxPayloadData_t& payload) {
  const Schema* const schema = schema_of(domain, payload);
  const uint64_t communicator =
      schema ? read_number(schema->nccl[kCommunicator], payload) : kNull64;
  // A set-up that does not block returns before the communicator has its id.
  if (communicator == kNull64 || communicator == 0) return {};
  CollectiveCall call;
  call.communicator = communicator >> 2;  // a hash, of which this much fits any table's integers
  call.bytes = read_number(schema->nccl[kBytes], payload);
  call.ranks = uint32_t(read_number(schema->nccl[kRanks], payload));
  call.peer = uint32_t(read_number(schema->nccl[kPeer], payload));
  return call;
}

}  // namespace gputime
