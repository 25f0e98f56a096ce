#include "activity/cupti_library.hpp"

#include "os/os.hpp"

namespace gputime {

bool CuptiLibrary::open(const std::string& chosen_path, Health& health) {
  const std::string loaded_path = os::find_loaded_library(os::kLibraries.cupti_prefix);
  path = loaded_path.empty() ? chosen_path : loaded_path;
  if (path.empty()) {
    health.note(Note::kCuptiError, "no usable CUPTI was found");
    return false;
  }
  health.note(Note::kCuptiPath, path);
  if (!loaded_path.empty()) health.note(Note::kCuptiLoadedBy, "program");

  // Its sibling libnvperf_host is left alone: only counters need it, and it takes 130 ms to load.
  std::string error;
  void* const library = os::open_library(path, error);
  if (!library) {
    health.note(Note::kCuptiError, error);
    return false;
  }

  std::string missing;
  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(os::find_symbol(library, name));
    if (!function) missing += (missing.empty() ? "" : ", ") + std::string(name);
  };
  find(get_version, "cuptiGetVersion");
  find(get_result_string, "cuptiGetResultString");
  find(subscribe, "cuptiSubscribe");
  find(enable_callback, "cuptiEnableCallback");
  find(get_callback_name, "cuptiGetCallbackName");
  find(register_buffer_callbacks, "cuptiActivityRegisterCallbacks");
  find(register_clock, "cuptiActivityRegisterTimestampCallback");
  find(enable, "cuptiActivityEnable");
  find(disable, "cuptiActivityDisable");
  find(flush_all, "cuptiActivityFlushAll");
  find(next_record, "cuptiActivityGetNextRecord");
  if (!missing.empty()) {
    health.note(Note::kCuptiError, "it lacks " + missing);
    return false;
  }

  find(count_dropped, "cuptiActivityGetNumDroppedRecords");
  find(set_attribute, "cuptiActivitySetAttribute");
  find(set_thread_id_type, "cuptiSetThreadIdType");
  find(get_stream_id, "cuptiGetStreamIdEx");
  if (!missing.empty()) health.note(Note::kCuptiLacks, missing);
  find(configure_unified_memory, "cuptiActivityConfigureUnifiedMemoryCounter");
  find(get_graph_node_id, "cuptiGetGraphNodeId");
  find(initialize_openacc, "cuptiOpenACCInitialize");
  find(enable_and_dump, "cuptiActivityEnableAndDump");
  find(unsubscribe, "cuptiUnsubscribe");
  find(finalize, "cuptiFinalize");
  find(subscribe_by_name, "cuptiSubscribe_v2");

  get_version(&version);
  health.note(Note::kCuptiVersion, std::to_string(version));
  return true;
}

bool CuptiLibrary::check(CUptiResult result, const char* step, Health& health) const {
  if (result == CUPTI_SUCCESS) return true;
  health.note(Note::kCuptiError, std::string(step) + " gave " + describe(result));
  return false;
}

std::string CuptiLibrary::describe(CUptiResult result) const {
  const char* name = nullptr;
  get_result_string(result, &name);
  return name ? name : "CUPTI error " + std::to_string(result);
}

}  // namespace gputime
