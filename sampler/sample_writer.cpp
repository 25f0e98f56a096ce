#include "sample_writer.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "proc_files.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

// Past this many, a new stack counts for its innermost known caller.
constexpr size_t kMostStacks = 200'000;
constexpr uint64_t kLongestUnwrittenNs = 10'000'000'000;
constexpr int kParentField = 4;

}  // namespace

void SampleWriter::begin_round(uint64_t now_ns) { now_ns_ = now_ns; }

void SampleWriter::add(uint32_t thread, const std::vector<SampledFrame>& frames,
                       ThreadStatus status, bool holds_gil) {
  if (!is_introduced_) introduce();
  const HostSamples record{Time{now_ns_}, {}, pid_, thread, stack_of(frames), 0, status, holds_gil};
  const auto [found, is_new] = runs_.try_emplace(thread, Run{record, now_ns_, 0});
  Run& run = found->second;
  if (run.latest_ns == now_ns_) return;  // a thread that is starting has its creator's id
  if (run.record.stack != record.stack || run.record.status != status ||
      run.record.holds_gil != holds_gil) {
    write(run, now_ns_);
    run = {record, now_ns_, 0};
  }
  repeat(thread);
}

void SampleWriter::repeat(uint32_t thread) {
  const auto found = runs_.find(thread);
  if (found == runs_.end() || found->second.latest_ns == now_ns_) return;
  Run& run = found->second;
  if (!run.record.count++) run.record.start_ns = Time{now_ns_};
  run.latest_ns = now_ns_;
}

void SampleWriter::repeat_all() {
  for (const auto& [thread, _] : runs_) repeat(thread);
}

void SampleWriter::end_round() {
  for (auto each = runs_.begin(); each != runs_.end();) {
    if (each->second.latest_ns == now_ns_) {
      ++each;
    } else {
      each->second.record.is_gone = true;
      write(each->second, now_ns_);
      each = runs_.erase(each);
    }
  }
}

// A run is written when it is new, so that a hung thread shows at once, and then ever more seldom.
void SampleWriter::write_due(uint64_t now_ns, bool all) {
  for (auto& [_, run] : runs_) {
    const uint64_t start_ns = uint64_t(run.record.start_ns);
    if (all || now_ns - start_ns >= std::min(start_ns - run.since_ns, kLongestUnwrittenNs)) {
      write(run, now_ns);
    }
  }
}

uint32_t SampleWriter::stack_of(const std::vector<SampledFrame>& frames) {
  const std::hash<std::string> text;
  uint32_t parent = kNull32;
  for (const SampledFrame& frame : frames) {
    uint64_t hash = mix(mix(mix(0, parent), frame.line), frame.address);
    for (const std::string* each : {&frame.file, &frame.function, &frame.module})
      hash = mix(hash, text(*each));
    auto found = stacks_.find(hash);
    if (found == stacks_.end()) {
      if (stacks_.size() >= kMostStacks) return log_.note("too_many_stacks", "reached"), parent;
      found = stacks_.emplace(hash, log_.new_stack()).first;
      Chunk& chunk = log_.chunk();
      chunk.add(SampledFrameRecord{frame.module.empty() ? kNull64 : frame.address, pid_,
                                   found->second, parent, frame.line ? frame.line : kNull32,
                                   chunk.text(frame.file), chunk.text(frame.function),
                                   chunk.text(frame.module)});
    }
    parent = found->second;
  }
  return parent;
}

void SampleWriter::introduce() {
  is_introduced_ = true;
  std::string command = read_proc(pid_, "cmdline");
  std::replace(command.begin(), command.end(), '\0',
               '\x1f');  // a string of the log cannot hold a NUL
  const uint32_t parent = std::atoi(stat_field(read_proc(pid_, "stat"), kParentField).c_str());
  log_.chunk().add(SampledProcessRecord{Time{now_ns_}, pid_, parent, log_.chunk().text(command)});
}

void SampleWriter::write(Run& run, uint64_t end_ns) {
  run.record.end_ns = Time{end_ns};
  if (!run.record.count) run.record.start_ns = Time{end_ns};
  if (run.record.count || run.record.is_gone) log_.chunk().add(run.record);
  run.record.count = 0;
}

}  // namespace gputime
