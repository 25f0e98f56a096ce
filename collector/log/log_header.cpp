#include "log/log_header.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "log/chunk.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr int kLogVersion = 1;

// The only variables that a profile stores.
constexpr const char* kKeptVariables[] = {"RANK",
                                          "OMPI_COMM_WORLD_RANK",
                                          "MV2_COMM_WORLD_RANK",
                                          "FLUX_TASK_RANK",
                                          "PALS_RANKID",
                                          "JSM_NAMESPACE_RANK",
                                          "ALPS_APP_PE",
                                          "PMIX_RANK",
                                          "PMI_RANK",
                                          "SLURM_PROCID",
                                          "WORLD_SIZE",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "MV2_COMM_WORLD_SIZE",
                                          "FLUX_JOB_SIZE",
                                          "JSM_NAMESPACE_SIZE",
                                          "PMI_SIZE",
                                          "SLURM_STEP_NUM_TASKS",
                                          "CUDA_VISIBLE_DEVICES"};

// Writes into one string, because this runs on the program's thread, at its first call.
class JsonText {
 public:
  JsonText() { text_.reserve(16 << 10); }

  JsonText& open(char bracket) { return separate().put({&bracket, 1}); }
  JsonText& close(char bracket) { return put({&bracket, 1}); }
  JsonText& key(const char* name) { return value(name).put(":"); }
  JsonText& value(int64_t number) { return separate().put(std::to_string(number)); }
  JsonText& value(std::string_view text) {
    separate().put("\"");
    for (const unsigned char letter : text) {
      char written[8] = {static_cast<char>(letter)};
      if (letter < ' ' || letter == '"' || letter == '\\')
        std::snprintf(written, sizeof written, "\\u%04x", letter);
      put(written);
    }
    return put("\"");
  }
  template <class Value>
  JsonText& field(const char* name, const Value& content) {
    return key(name).value(content);
  }

  std::string take() { return std::move(text_); }

 private:
  JsonText& put(std::string_view text) { return text_ += text, *this; }
  JsonText& separate() {
    const bool is_first = text_.empty() || std::strchr("[{:", text_.back());
    return is_first ? *this : put(",");
  }

  std::string text_;
};

const char* type_name(Time) { return "time"; }
const char* type_name(Real) { return "f64"; }
const char* type_name(Text) { return "text"; }
const char* type_name(uint8_t) { return "u8"; }
const char* type_name(uint16_t) { return "u16"; }
const char* type_name(uint32_t) { return "u32"; }
const char* type_name(ThreadStatus) { return "u32"; }
const char* type_name(uint64_t) { return "u64"; }

template <class Record>
void add_layout(JsonText& json, const Record& record) {
  json.open('{').field("name", Record::kName);
  json.field("section", kFirstRecordSection + record_index<Record>()).field("bytes", sizeof record);
  json.key("fields").open('[');
  Record::describe([&](const char* name, auto member) {
    const auto* start = reinterpret_cast<const char*>(&record);
    json.open('{').field("name", name).field("type", type_name(record.*member));
    json.field("offset", reinterpret_cast<const char*>(&(record.*member)) - start).close('}');
  });
  json.close(']').close('}');
}

}  // namespace

std::string log_header(const Settings& settings) {
  JsonText json;
  json.open('{').field("log_version", kLogVersion).field("launcher", settings.launcher);
  json.field("host", os::host_name()).field("pid", os::process_id());
  json.field("parent_pid", os::parent_process_id());

  json.key("command").open('[');
  for (const std::string& word : os::command_line()) json.value(word);
  json.close(']').key("variables").open('{');
  for (const char* name : kKeptVariables) {
    const std::string value = os::variable(name);
    if (!value.empty()) json.field(name, value);
  }
  json.close('}').field("origin_ns", settings.origin_ns);

  // The kernel rounds a start time down by up to 10 ms, which could put it before the launch.
  json.field("start_ns", std::max<int64_t>(os::process_start_ns(), settings.launched_ns));
  json.key("records").open('[');
  std::apply([&](auto... record) { (add_layout(json, record), ...); }, Records{});
  return json.close(']').close('}').take();
}

}  // namespace gputime
