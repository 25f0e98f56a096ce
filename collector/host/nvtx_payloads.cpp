#include "host/nvtx_payloads.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

#include "host/nvtx_names.hpp"

namespace gputime {
namespace {

using Entry = nvtxPayloadSchemaEntry_t;

struct Schema {
  const RangeDomain* domain;
  uint64_t id;
  const std::string* name;
  std::optional<Entry> message;  // with its offset worked out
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

std::optional<Entry> message_entry(const nvtxPayloadSchemaAttr_t& schema,
                                   const nvtxPayloadEntryTypeInfo_t* types) {
  const auto has = [&](uint64_t field) { return schema.fieldMask & field; };
  if (!has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) || !schema.entries) return {};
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
    if (is_placed && (entry.flags & kPurpose) == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE &&
        (is_narrow_string(entry) ||
         entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE))
      return entry;
  }
  return {};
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
  auto* const schema =
      new Schema{domain, has_id ? from.schemaId : next_id++,
                 register_string(has_name ? from.name : ""), message_entry(from, types), nullptr};
  while (!newest_schema.compare_exchange_weak(schema->earlier, schema)) {
  }
  return schema->id;
}

std::string_view message_in(const RangeDomain* domain, const nvtxPayloadData_t* payloads,
                            size_t count) {
  std::string_view schema_name;
  for (size_t place = 0; payloads && place < count; ++place) {
    const Schema* schema = newest_schema;
    while (schema && (schema->id != payloads[place].schemaId || schema->domain != domain)) {
      schema = schema->earlier;
    }
    if (schema && schema->message) return read_message(*schema->message, payloads[place]);
    if (schema && schema_name.empty()) schema_name = *schema->name;
  }
  return schema_name;
}

}  // namespace gputime
