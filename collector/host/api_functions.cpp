#include "host/api_functions.hpp"

#include <cupti.h>

#include <algorithm>
#include <initializer_list>

namespace gputime {
namespace {

bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](std::string_view start) { return starts_with(text, start); });
}

// Frameworks make some twenty queries for each launch. Timing only the calls that move work, wait,
// allocate or initialise is what keeps the cost near that of bare CUPTI.
bool is_timed_by_default(std::string_view verb) {
  return verb.find("Synchronize") != verb.npos ||
         starts_with_any(verb, {"Launch", "GraphLaunch", "GraphInstantiate", "GraphUpload",
                                "GraphExecUpdate", "Memcpy", "Memset", "MemPrefetch"}) ||
         starts_with_any(verb, {"StreamWait", "EventRecord", "StreamBeginCapture",
                                "StreamEndCapture", "StreamCreate", "StreamDestroy"}) ||
         starts_with_any(
             verb, {"StreamAddCallback", "StreamWriteValue", "StreamBatchMemOp", "CtxRecordEvent",
                    "CtxWaitEvent", "GreenCtx", "ExecutionCtxRecordEvent", "ExecutionCtxWaitEvent",
                    "WaitExternalSemaphores", "SignalExternalSemaphores"}) ||
         starts_with_any(verb, {"Malloc", "Free", "HostAlloc", "HostRegister", "HostUnregister",
                                "MemAlloc", "MemFree", "MemHostAlloc", "MemHostRegister",
                                "MemHostUnregister", "MemCreate", "MemRelease", "MemMap",
                                "MemUnmap", "MemSetAccess", "ArrayCreate", "Array3DCreate"}) ||
         starts_with_any(verb, {"Init", "CtxCreate", "CtxDestroy", "DevicePrimaryCtxRetain",
                                "DevicePrimaryCtxReset", "DeviceReset", "DeviceEnablePeerAccess",
                                "ModuleLoad", "LibraryLoad", "LinkComplete"}) ||
         verb == "SetDevice";
}

bool is_readying_graph(std::string_view verb) {
  return starts_with_any(verb, {"GraphInstantiate", "GraphExecUpdate", "GraphNodeSetEnabled"}) ||
         (starts_with(verb, "GraphExec") && verb.find("NodeSet") != verb.npos);
}

GraphEffect graph_effect_of(std::string_view verb) {
  if (starts_with(verb, "GraphInstantiate")) return GraphEffect::kInstantiates;
  if (verb == "GraphClone") return GraphEffect::kClones;
  if (verb == "GraphNodeSetEnabled") return GraphEffect::kSwitchesNode;
  if (verb == "GraphExecDestroy") return GraphEffect::kDestroysInstance;
  if (starts_with_any(verb, {"GraphAddKernel", "GraphAddMemcpy", "GraphAddMemset"}))
    return GraphEffect::kNone;
  const bool can_be_captured =
      starts_with_any(verb, {"MallocAsync", "MallocFromPool", "FreeAsync", "MemAllocAsync",
                             "MemAllocFromPool", "MemFreeAsync", "LaunchHostFunc"}) ||
      starts_with_any(verb, {"EventRecordWithFlags", "StreamWait", "StreamWriteValue",
                             "StreamBatchMemOp", "WaitExternal", "SignalExternal"});
  return can_be_captured || starts_with(verb, "GraphAdd") ? GraphEffect::kAddsNoWork
                                                          : GraphEffect::kNone;
}

Role role_of(std::string_view name, std::string_view verb) {
  // The runtime's versions call these two.
  if (name == "cuProfilerStart") return Role::kProfilerStart;
  if (name == "cuProfilerStop") return Role::kProfilerStop;
  if (starts_with_any(verb, {"LaunchKernel", "LaunchCooperativeKernel"})) return Role::kLaunch;
  if (verb == "GraphLaunch") return Role::kGraphLaunch;
  if (starts_with(verb, "StreamBeginCapture")) return Role::kBeginCapture;
  if (verb == "StreamEndCapture") return Role::kEndCapture;
  if (starts_with_any(verb, {"DeviceReset", "CtxDestroy", "DevicePrimaryCtxReset"})) {
    return Role::kTeardown;
  }
  if (verb == "EventQuery" || verb == "StreamQuery") return Role::kPoll;
  const bool waits = verb.find("Synchronize") != verb.npos;
  return waits || verb == "Memcpy" || verb == "MemcpyDtoH" ? Role::kWait : Role::kOther;
}

CopyArguments copy_arguments_of(std::string_view name) {
  const size_t async = name.rfind("Async");
  if (async != name.npos && async + 5 == name.size()) name = name.substr(0, async);
  if (name == "cudaMemcpy") return CopyArguments::kSizeAndKind;
  if (name == "cudaMemcpyPeer" || name == "cuMemcpyPeer") return CopyArguments::kPeer;
  const bool has_direction =
      name == "cuMemcpyHtoD" || name == "cuMemcpyDtoH" || name == "cuMemcpyDtoD";
  return has_direction ? CopyArguments::kSize : CopyArguments::kUnknown;
}

LaunchShape shape_of(dim3 grid, dim3 block, size_t shared) {
  return {grid.x, grid.y, grid.z, block.x, block.y, block.z, static_cast<uint32_t>(shared)};
}

template <class Launch>
LaunchShape driver_shape_of(const Launch& launch) {
  return shape_of({launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                  {launch.blockDimX, launch.blockDimY, launch.blockDimZ}, launch.sharedMemBytes);
}

}  // namespace

ApiFunction ApiFunction::named(std::string_view cupti_name) {
  std::string_view name = cupti_name;
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  name = name.substr(0, name.find('_'));
  const std::string_view verb = name.substr(std::min<size_t>(  //
      starts_with(name, "cuda") ? 4 : 2, name.size()));

  ApiFunction function;
  function.name = name;
  function.is_drivers = !starts_with(name, "cuda");
  function.timed_by_default = is_timed_by_default(verb);
  function.per_thread_stream = cupti_name.find("_pt") != cupti_name.npos;
  function.returns_status =
      !starts_with_any(name, {"cudaGetErrorName", "cudaGetErrorString", "cudaCreateChannelDesc"});
  function.readies_graph = is_readying_graph(verb);
  function.copies_graph = starts_with_any(
      verb, {"GraphInstantiate", "GraphClone", "GraphExecUpdate", "GraphAddChildGraphNode"});
  function.starts_work = starts_with_any(verb, {"Launch", "GraphLaunch", "Memcpy", "Memset"});
  function.role = role_of(name, verb);
  function.graph_effect = graph_effect_of(verb);
  function.copy_arguments = copy_arguments_of(name);
  if (function.role == Role::kPoll) function.polling_name = function.name + " (polling)";
  if (verb == "StreamSynchronize" || verb == "StreamWaitEvent" || verb == "StreamQuery")
    function.stream_argument = 0;
  if (verb == "EventQuery") function.event_argument = 0;
  if (verb == "StreamWaitEvent") function.event_argument = 1;
  if (verb == "EventSynchronize" || starts_with(verb, "EventRecord")) function.event_argument = 0;
  if (starts_with(verb, "EventRecord")) function.stream_argument = 1;
  if (cupti_name == "cuGraphAddNode") function.node_parameters_argument = 4;
  if (cupti_name == "cuGraphAddNode_v2") function.node_parameters_argument = 5;
  return function;
}

// A copy of nothing, onto itself, or between two places in host memory never reaches the GPU.
bool ApiFunction::must_copy(const void* arguments) const {
  if (!arguments) return true;
  if (copy_arguments == CopyArguments::kPeer) {
    const auto& copy = *static_cast<const cudaMemcpyPeer_v4000_params*>(arguments);
    return copy.count && copy.dst != copy.src;
  }
  // The driver's functions begin with the same three arguments.
  const auto* copy = static_cast<const cudaMemcpy_v3020_params*>(arguments);
  if (!copy->count || copy->dst == copy->src) return false;
  return copy_arguments == CopyArguments::kSize ||
         (copy->kind != cudaMemcpyHostToHost && copy->kind != cudaMemcpyDefault);
}

bool ApiFunction::read_launch_shape(const void* arguments, LaunchShape& shape) const {
  if (!arguments) return false;
  if (name == "cudaLaunchKernel" || name == "cudaLaunchCooperativeKernel") {
    const auto& launch = *static_cast<const cudaLaunchKernel_v7000_params*>(arguments);
    shape = shape_of(launch.gridDim, launch.blockDim, launch.sharedMem);
  } else if (name == "cuLaunchKernel" || name == "cuLaunchCooperativeKernel") {
    shape = driver_shape_of(*static_cast<const cuLaunchKernel_params*>(arguments));
  } else if (name == "cudaLaunchKernelExC") {
    const auto* launch = static_cast<const cudaLaunchKernelExC_v11060_params*>(arguments)->config;
    if (!launch) return false;
    shape = shape_of(launch->gridDim, launch->blockDim, launch->dynamicSmemBytes);
  } else if (name == "cuLaunchKernelEx") {
    const auto* launch = static_cast<const cuLaunchKernelEx_params*>(arguments)->config;
    if (!launch) return false;
    shape = driver_shape_of(*launch);
  } else {
    return false;
  }
  return true;
}

}  // namespace gputime
