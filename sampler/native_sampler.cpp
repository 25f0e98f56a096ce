#include "native_sampler.hpp"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "elf_file.hpp"
#include "os/os.hpp"

namespace gputime {
namespace {

constexpr uint64_t kPeriodNs = 2'000'000, kReadingPauseNs = 100'000'000;
constexpr size_t kDataPages = 4, kDeepest = 96;

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

}  // namespace

NativeSampler::NativeSampler(pid_t thread) {
  perf_event_attr wanted{};
  wanted.size = sizeof wanted;
  wanted.type = PERF_TYPE_SOFTWARE, wanted.config = PERF_COUNT_SW_TASK_CLOCK;
  wanted.sample_period = kPeriodNs, wanted.sample_type = PERF_SAMPLE_CALLCHAIN;
  wanted.exclude_kernel = wanted.exclude_hv = wanted.exclude_callchain_kernel = 1;
  const int event = syscall(SYS_perf_event_open, &wanted, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
  void* const ring = event < 0 ? MAP_FAILED
                               : mmap(nullptr, (1 + kDataPages) * page_bytes(),
                                      PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
  if (ring == MAP_FAILED)
    error_ = errno;
  else
    ring_ = ring;
  if (event >= 0) close(event);  // the mapping keeps it alive
}

NativeSampler::~NativeSampler() {
  if (ring_) munmap(ring_, (1 + kDataPages) * page_bytes());
}

const std::vector<uint64_t>& NativeSampler::latest() {
  if (!ring_) return latest_;
  auto* const control = static_cast<perf_event_mmap_page*>(ring_);
  const auto* const words =
      reinterpret_cast<const uint64_t*>(static_cast<char*>(ring_) + page_bytes());
  const auto word_at = [&](uint64_t place) {
    return words[place % (kDataPages * page_bytes()) / 8];
  };
  const uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
  for (uint64_t tail = control->data_tail; tail < head;) {
    perf_event_header header;
    const uint64_t first_word = word_at(tail);
    std::memcpy(&header, &first_word, sizeof header);
    if (header.type == PERF_RECORD_SAMPLE) {
      latest_.clear();
      for (uint64_t place = 16; place < header.size && latest_.size() < kDeepest; place += 8) {
        const uint64_t address = word_at(tail + place);
        if (address < uint64_t(PERF_CONTEXT_MAX)) latest_.push_back(address);
      }
    }
    tail += std::max<uint64_t>(header.size, 8);
  }
  __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
  return latest_;
}

std::vector<SampledFrame> CodeMap::frames_at(const std::vector<uint64_t>& addresses) {
  if (!addresses.empty() && !code_at(addresses[0])) read_again();
  std::vector<SampledFrame> frames;
  for (const uint64_t address : addresses) {
    const Code* const code = code_at(address);
    if (!code) break;
    // One byte before a return address is inside the call, and so on the line of the call.
    frames.push_back({{}, {}, 0, code->mapping.path, address - code->bias - !frames.empty()});
  }
  std::reverse(frames.begin(), frames.end());
  return frames;
}

const CodeMap::Code* CodeMap::code_at(uint64_t address) const {
  const auto found = std::partition_point(
      code_.begin(), code_.end(), [&](const Code& each) { return each.mapping.end <= address; });
  return found != code_.end() && found->mapping.start <= address ? &*found : nullptr;
}

void CodeMap::read_again() {
  if (os::now_ns() < next_reading_ns_) return;
  next_reading_ns_ = os::now_ns() + kReadingPauseNs;
  code_.clear();
  std::map<std::string, Mapping> firsts;
  for (const Mapping& each : mapped_files(pid_)) {
    if (!each.offset) firsts[each.path] = each;
    if (each.is_executable && firsts.count(each.path)) {
      code_.push_back({each, load_bias(pid_, firsts[each.path])});
    }
  }
}

}  // namespace gputime
