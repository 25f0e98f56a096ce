#include "counters/pc_session.hpp"

#include <array>

#define PC_PARAMETERS(Type, name) \
  Type name{};                    \
  name.size = Type##Size;         \
  name.ctx = context_

namespace gputime {
namespace {

// At 2^12 cycles CUPTI's decoding falls behind, and says nothing of it.
constexpr uint32_t kLog2OfPeriod = 16;
constexpr size_t kInstructionsAtTheEnd = 20'000, kInstructionsARead = 2'000, kMostReads = 500;
constexpr uint32_t kOldestCupti = 22;          // 12.4, in which the record changed
constexpr int kFirstFaultyDriverCuda = 13010;  // driver 590

}  // namespace

void check_pc_sampling_releases(const Api& cupti, int driver_cuda_version) {
  uint32_t version = 0;
  CALL(cupti, cuptiGetVersion, &version);
  if (version < kOldestCupti) throw ApiFailure("old CUPTI", ApiFailure::kMissing);
  if (driver_cuda_version >= kFirstFaultyDriverCuda)
    throw ApiFailure("faulty driver", CUPTI_ERROR_NOT_COMPATIBLE);
}

void PcSession::Buffer::allocate(size_t count, size_t reasons) {
  instructions.resize(count);
  stalls.resize(count * reasons);
  for (size_t place = 0; place < count; ++place) {
    instructions[place].size = sizeof(CUpti_PCSamplingPCData);
    instructions[place].stallReason = &stalls[place * reasons];
  }
  data.size = sizeof data;
  data.collectNumPcs = count;
  data.pPcData = instructions.data();
}

PcSession::PcSession(const Api& cupti, CUcontext context) : cupti_(cupti), context_(context) {
  PC_PARAMETERS(CUpti_PCSamplingEnableParams, enable);
  CALL(cupti_, cuptiPCSamplingEnable, &enable);
  is_enabled_ = true;
  try {
    configure();
  } catch (...) {
    disable();
    throw;
  }
}

PcSession::~PcSession() { disable(); }

void PcSession::configure() {
  size_t count = 0;
  PC_PARAMETERS(CUpti_PCSamplingGetNumStallReasonsParams, counting);
  counting.numStallReasons = &count;
  CALL(cupti_, cuptiPCSamplingGetNumStallReasons, &counting);
  std::vector<uint32_t> indices(count);
  std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE>> texts(count);
  std::vector<char*> names;
  for (auto& text : texts) names.push_back(text.data());
  PC_PARAMETERS(CUpti_PCSamplingGetStallReasonsParams, naming);
  naming.numStallReasons = count;
  naming.stallReasonIndex = indices.data();
  naming.stallReasons = names.data();
  CALL(cupti_, cuptiPCSamplingGetStallReasons, &naming);

  // The others are totals, or count some of the same samples again.
  constexpr std::string_view kPrefix = "smsp__pcsamp_warps_issue_stalled_";
  for (size_t place = 0; place < count; ++place) {
    const std::string_view name = names[place];
    if (name.substr(0, kPrefix.size()) == kPrefix && name.find("_not_issued") == name.npos)
      reasons_[indices[place]] = name.substr(kPrefix.size());
  }
  cuptis_->allocate(kInstructionsAtTheEnd, count);
  ours_.allocate(kInstructionsARead, count);

  CUpti_PCSamplingConfigurationInfo settings[3] = {};
  settings[0].attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD;
  settings[0].attributeData.samplingPeriodData.samplingPeriod = kLog2OfPeriod;
  settings[1].attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON;
  settings[1].attributeData.stallReasonData = {count, indices.data()};
  settings[2].attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER;
  settings[2].attributeData.samplingDataBufferData.samplingDataBuffer = &cuptis_->data;
  PC_PARAMETERS(CUpti_PCSamplingConfigurationInfoParams, configuration);
  configuration.numAttributes = std::size(settings);
  configuration.pPCSamplingConfigurationInfo = settings;
  CALL(cupti_, cuptiPCSamplingSetConfigurationAttribute, &configuration);
}

uint64_t PcSession::read(const Take& take) {
  PC_PARAMETERS(CUpti_PCSamplingGetDataParams, reading);
  reading.pcSamplingData = &ours_.data;
  uint64_t dropped = 0;
  for (size_t reads = 0; reads < kMostReads; ++reads) {
    ours_.data.totalNumPcs = ours_.data.remainingNumPcs = ours_.data.droppedSamples = 0;
    try {
      CALL(cupti_, cuptiPCSamplingGetData, &reading);
    } catch (const ApiFailure& failure) {
      if (failure.result != CUPTI_ERROR_OUT_OF_MEMORY) throw;
      return dropped + 1;  // the GPU's buffer was full, and lost an unknown number
    }
    dropped += pass_on(ours_, take);
    if (!ours_.data.remainingNumPcs && ours_.data.totalNumPcs < kInstructionsARead) break;
  }
  return dropped;
}

uint64_t PcSession::finish(const Take& take) {
  const uint64_t dropped = read(take);
  disable();  // which decodes what is left into CUPTI's buffer
  return dropped + (cuptis_ ? pass_on(*cuptis_, take) + cuptis_->data.remainingNumPcs : 1);
}

void PcSession::disable() {
  if (!is_enabled_) return;
  is_enabled_ = false;
  PC_PARAMETERS(CUpti_PCSamplingDisableParams, disable);
  try {
    CALL(cupti_, cuptiPCSamplingDisable, &disable);
  } catch (const ApiFailure&) {
    static_cast<void>(cuptis_.release());  // CUPTI may still write to it
  }
}

uint64_t PcSession::pass_on(const Buffer& buffer, const Take& take) const {
  const size_t count = std::min<size_t>(+buffer.data.totalNumPcs, buffer.instructions.size());
  for (size_t place = 0; place < count; ++place) {
    const CUpti_PCSamplingPCData& instruction = buffer.instructions[place];
    for (size_t each = 0; instruction.functionName && each < instruction.stallReasonCount; ++each) {
      const CUpti_PCSamplingStallReason& stall = instruction.stallReason[each];
      const auto reason = reasons_.find(+stall.pcSamplingStallReasonIndex);
      if (reason == reasons_.end() || !stall.samples) continue;
      take({instruction.cubinCrc, instruction.pcOffset, instruction.functionName,
            reason->second.c_str(), stall.samples});
    }
  }
  return buffer.data.droppedSamples;
}

}  // namespace gputime
