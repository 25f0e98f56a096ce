#include "log/log_header.hpp"

#include <algorithm>
#include <cstdio>

#include "log/chunk.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr int kLogVersion = 1;

// The only variables that a profile stores.
constexpr const char* kKeptVariables[] = {"RANK",
                                          "OMPI_COMM_WORLD_RANK",
                                          "PMIX_RANK",
                                          "PMI_RANK",
                                          "SLURM_PROCID",
                                          "WORLD_SIZE",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "PMI_SIZE",
                                          "SLURM_STEP_NUM_TASKS",
                                          "CUDA_VISIBLE_DEVICES"};

std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char letter : text) {
    char escape[8];
    std::snprintf(escape, sizeof escape, "\\u%04x", letter);
    json += letter < ' ' || letter == '"' || letter == '\\' ? escape : std::string(1, letter);
  }
  return json + '"';
}

class JsonItems {
 public:
  JsonItems& add(const std::string& json) {
    text_ += (text_.empty() ? "" : ",") + json;
    return *this;
  }
  JsonItems& add(const char* key, const std::string& json) { return add(quoted(key) + ':' + json); }
  JsonItems& add(const char* key, int64_t number) { return add(key, std::to_string(number)); }
  std::string array() const { return '[' + text_ + ']'; }
  std::string object() const { return '{' + text_ + '}'; }

 private:
  std::string text_;
};

const char* type_name(Time) { return "time"; }
const char* type_name(Real) { return "f64"; }
const char* type_name(Text) { return "text"; }
const char* type_name(uint8_t) { return "u8"; }
const char* type_name(uint16_t) { return "u16"; }
const char* type_name(uint32_t) { return "u32"; }
const char* type_name(uint64_t) { return "u64"; }

template <class Record>
std::string layout(const Record& record) {
  JsonItems fields;
  Record::describe([&](const char* name, auto member) {
    const auto* start = reinterpret_cast<const char*>(&record);
    fields.add(JsonItems()
                   .add("name", quoted(name))
                   .add("type", quoted(type_name(record.*member)))
                   .add("offset", reinterpret_cast<const char*>(&(record.*member)) - start)
                   .object());
  });
  return JsonItems()
      .add("name", quoted(Record::kName))
      .add("section", kFirstRecordSection + record_index<Record>())
      .add("bytes", sizeof record)
      .add("fields", fields.array())
      .object();
}

}  // namespace

std::string log_header(const Settings& settings) {
  JsonItems command, variables, layouts;
  for (const std::string& word : os::command_line()) command.add(quoted(word));
  for (const char* name : kKeptVariables) {
    const std::string value = os::variable(name);
    if (!value.empty()) variables.add(name, quoted(value));
  }
  std::apply([&](auto... record) { (layouts.add(layout(record)), ...); }, Records{});

  // The kernel rounds a start time down by up to 10 ms, which could put it before the launch.
  const int64_t start_ns = std::max<int64_t>(os::process_start_ns(), settings.launched_ns);
  return JsonItems()
      .add("log_version", kLogVersion)
      .add("launcher", quoted(settings.launcher))
      .add("host", quoted(os::host_name()))
      .add("pid", os::process_id())
      .add("parent_pid", os::parent_process_id())
      .add("command", command.array())
      .add("variables", variables.object())
      .add("origin_ns", settings.origin_ns)
      .add("start_ns", start_ns)
      .add("records", layouts.array())
      .object();
}

}  // namespace gputime
