// PC sampling. A test says which samples the GPU takes, and how they are mishandled.
#include <cupti_pcsampling.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>
#include <set>
#include <vector>

#include "cupti_state.hpp"
#include "driver.hpp"

namespace {

const std::string kStalled = "smsp__pcsamp_warps_issue_stalled_";
const char* const kReasons[] = {
    "barrier",      "drain",        "lg_throttle", "long_scoreboard",  "math_pipe_throttle",
    "mio_throttle", "not_selected", "selected",    "short_scoreboard", "wait"};
// Each reason has a twin that counts some of its samples again, and the total comes last.
constexpr uint32_t kTotal = 2 * std::size(kReasons), kFirstIndex = 7;

struct Sample {
  uint64_t module, offset;
  const char* symbol;
  uint32_t reason, count;
};

struct Sampling {
  std::mutex mutex;
  std::deque<Sample> waiting;
  std::set<std::string> symbols;
  std::vector<size_t> argument_sizes;
  CUpti_PCSamplingData* configured = nullptr;
  uint64_t dropped = 0;
}& sampling = *new Sampling;

bool is(const char* fault) {
  return getenv("DOUBLE_PC") && !std::strcmp(getenv("DOUBLE_PC"), fault);
}

uint64_t crc_of(const void* cubin, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(cubin), size});
}

void decode_into(CUpti_PCSamplingData& data) {
  for (data.totalNumPcs = 0; data.totalNumPcs < data.collectNumPcs && !sampling.waiting.empty();
       sampling.waiting.pop_front()) {
    const Sample& sample = sampling.waiting.front();
    CUpti_PCSamplingPCData& to = data.pPcData[data.totalNumPcs++];
    to.cubinCrc = sample.module;
    to.pcOffset = sample.offset;
    to.functionName = const_cast<char*>(sample.symbol);
    to.stallReasonCount = 3;
    to.stallReason[0] = {kFirstIndex + kTotal, sample.count};
    to.stallReason[1] = {kFirstIndex + 2 * sample.reason, sample.count};
    to.stallReason[2] = {kFirstIndex + 2 * sample.reason + 1, sample.count / 2};
  }
  data.remainingNumPcs = sampling.waiting.size();
  data.droppedSamples = sampling.dropped;
  sampling.dropped = 0;
}

}  // namespace

void double_sample(const char* cubin, uint64_t size, const char* symbol, uint64_t offset,
                   const char* reason, uint32_t count) {
  const std::lock_guard lock(sampling.mutex);
  const auto is_it = [&](const char* each) { return !std::strcmp(each, reason); };
  const uint32_t place = std::find_if(kReasons, std::end(kReasons), is_it) - kReasons;
  if (!sampling.configured) return;
  if (is("drops")) sampling.dropped += count - count / 2, count /= 2;
  sampling.waiting.push_back(
      {crc_of(cubin, size), offset, sampling.symbols.emplace(symbol).first->c_str(), place, count});
}

void double_unload_module() {
  fake::announce(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, nullptr);
  const std::lock_guard lock(sampling.mutex);
  sampling.waiting.clear();
}

void double_launch_with(const char* symbol, uint64_t ns, const uint32_t* shape, void** arguments,
                        const uint64_t* sizes, uint64_t count) {
  std::unique_lock lock(sampling.mutex);
  sampling.argument_sizes.assign(sizes, sizes + count);
  const auto handle = CUfunction(sampling.symbols.emplace(symbol).first->c_str());
  lock.unlock();
  const cuLaunchKernel_params launch{handle,   shape[0], shape[1], shape[2],  shape[3], shape[4],
                                     shape[5], 0,        {},       arguments, {}};
  fake::api_call("cuLaunchKernel", &launch, symbol, [&](uint32_t correlation) {
    fake::run_kernel(correlation, symbol, ns, 7, shape[0] * shape[1] * shape[2],
                     shape[3] * shape[4] * shape[5]);
    return 0;
  });
}

CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t*, size_t*) {
  return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuKernelGetParamInfo(CUkernel, size_t index, size_t* offset, size_t* size) {
  const std::lock_guard lock(sampling.mutex);
  if (index >= sampling.argument_sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = *size = 0;
  for (size_t each = 0; each <= index; ++each) {
    const size_t next = sampling.argument_sizes[each];
    *offset = (*offset + *size + next - 1) / next * next;
    *size = next;
  }
  return CUDA_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* asked) {
  asked->cubinCrc = crc_of(asked->cubin, asked->cubinSize);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams*) {
  return is("forbidden") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* asked) {
  *asked->numStallReasons = kTotal + 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* asked) {
  for (uint32_t place = 0; place <= kTotal; ++place) {
    const std::string name =
        place == kTotal ? "smsp__pcsamp_sample_count"
                        : kStalled + kReasons[place / 2] + (place % 2 ? "_not_issued" : "");
    asked->stallReasonIndex[place] = kFirstIndex + place;
    std::strcpy(asked->stallReasons[place], name.c_str());
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(
    CUpti_PCSamplingConfigurationInfoParams* asked) {
  const std::lock_guard lock(sampling.mutex);
  for (size_t place = 0; place < asked->numAttributes; ++place) {
    const CUpti_PCSamplingConfigurationInfo& each = asked->pPCSamplingConfigurationInfo[place];
    if (each.attributeType != CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
      continue;
    sampling.configured = static_cast<CUpti_PCSamplingData*>(
        each.attributeData.samplingDataBufferData.samplingDataBuffer);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* asked) {
  const std::lock_guard lock(sampling.mutex);
  if (is("full")) return sampling.waiting.clear(), CUPTI_ERROR_OUT_OF_MEMORY;
  if (!is("slow") && !is("behind"))
    decode_into(*static_cast<CUpti_PCSamplingData*>(asked->pcSamplingData));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams*) {
  const std::lock_guard lock(sampling.mutex);
  if (is("behind")) sampling.waiting.resize(std::min<size_t>(1, sampling.waiting.size()));
  if (sampling.configured) decode_into(*sampling.configured);
  sampling.configured = nullptr;
  return CUPTI_SUCCESS;
}
