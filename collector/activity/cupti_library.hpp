// CUPTI, opened at run time so that one binary serves every release.
#pragma once

#include <cupti.h>

#include <string>

#include "session/health.hpp"

namespace gputime {

// Before 13.0 Update 1, disabling the trace of kernels can deadlock. In 12.6 to 12.9 it also waits
// for the GPU, loses records, and crashes if another thread is making a context.
constexpr bool can_pause_kernels(uint32_t cupti_version) { return cupti_version >= 130001; }

struct CuptiLibrary {
  // Prefers a copy that the process has already loaded, since two copies fight over the driver.
  // Notes which copy it took; returns false, with the reason noted, if that one cannot trace.
  bool open(const std::string& chosen_path, Health& health);

  std::string describe(CUptiResult result) const;

  // Returns whether a step that tracing depends on has succeeded, and notes the error if not.
  bool check(CUptiResult result, const char* step, Health& health) const;

  std::string path;
  uint32_t version = 0;

  decltype(&cuptiGetVersion) get_version;
  decltype(&cuptiGetResultString) get_result_string;
  decltype(&cuptiSubscribe) subscribe;
  decltype(&cuptiEnableCallback) enable_callback;
  decltype(&cuptiGetCallbackName) get_callback_name;
  decltype(&cuptiActivityRegisterCallbacks) register_buffer_callbacks;
  decltype(&cuptiActivityRegisterTimestampCallback) register_clock;
  decltype(&cuptiActivityEnable) enable;
  decltype(&cuptiActivityDisable) disable;
  decltype(&cuptiActivityFlushAll) flush_all;
  decltype(&cuptiActivityGetNextRecord) next_record;

  // Any of these may be null.
  decltype(&cuptiActivityGetNumDroppedRecords) count_dropped;
  decltype(&cuptiActivitySetAttribute) set_attribute;
  decltype(&cuptiSetThreadIdType) set_thread_id_type;
  decltype(&cuptiGetStreamIdEx) get_stream_id;
  decltype(&cuptiActivityConfigureUnifiedMemoryCounter) configure_unified_memory;
  decltype(&cuptiGetGraphNodeId) get_graph_node_id;
  CUptiResult (*initialize_openacc)(void*, void*, void*);
  decltype(&cuptiActivityEnableAndDump) enable_and_dump;
  decltype(&cuptiUnsubscribe) unsubscribe;
  decltype(&cuptiFinalize) finalize;
  decltype(&cuptiSubscribe_v2) subscribe_by_name;  // from 13.0
};

}  // namespace gputime
