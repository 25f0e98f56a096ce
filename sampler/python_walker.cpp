#include "python_walker.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

constexpr uint8_t kFirstInternalOwner = 3;  // frames that the interpreter makes for itself
constexpr uint64_t kReferenceTags = 3;
constexpr size_t kDeepest = 4096, kFramesKept = 256;  // the outermost are kept
constexpr size_t kMostConfirmed = 1 << 17;
constexpr int kMostTries = 6, kReadingsOfANewCall = 8;

uint64_t hash_of(uint64_t code, const SampledFrame& frame) {
  const std::hash<std::string> text;
  return mix(mix(mix(code, text(frame.file)), text(frame.function)), frame.line);
}

}  // namespace

std::vector<SampledFrame> PythonWalker::stack_of(const Interpreter& python, uint64_t thread_state,
                                                 bool is_running, ConfirmedCode& confirmed) {
  if (confirmed.size() > kMostConfirmed) confirmed.clear();
  std::vector<Link> links = agreed_links(python, thread_state, is_running);
  drop_doubtful_calls(python, thread_state, links, confirmed);
  std::vector<SampledFrame> frames = read_frames(python, links), again;
  bool is_read_again = false;
  // Code that was freed while it was read could have given another object's text as its name.
  for (size_t place = 0; place < frames.size(); ++place) {
    const uint64_t code = links[place].position.code, hash = hash_of(code, frames[place]);
    if (confirmed.count(hash)) continue;
    if (!std::exchange(is_read_again, true)) again = read_frames(python, links);
    if (place < again.size() && hash_of(code, again[place]) == hash) {
      confirmed.insert(hash);
    } else {
      frames.resize(place);
    }
  }
  // From 3.13 on, the interpreter puts a frame of its own under a class's __init__.
  const auto is_internal = [](const SampledFrame& each) { return each.file == "__init__"; };
  frames.erase(std::remove_if(frames.begin(), frames.end(), is_internal), frames.end());
  return frames;
}

std::vector<PythonWalker::Link> PythonWalker::agreed_links(const Interpreter& python,
                                                           uint64_t thread_state, bool is_running) {
  // The first reading finds out where the frames lie, so that the others take one system call each.
  std::vector<Link> agreed = read_links(python, thread_state);
  if (is_running) agreed.clear();
  int readings_left = is_running ? 3 : 1;
  for (int tries = 0; readings_left && tries < kMostTries; ++tries) {
    std::vector<Link> next = read_links(python, thread_state);
    const size_t same = common_depth(agreed, next);
    if (same) {
      agreed.resize(same), --readings_left;
    } else if (!next.empty()) {  // one of the two broke off before the outermost frame
      agreed = std::move(next), readings_left = is_running ? 2 : 1;
    } else if (!is_running) {
      break;
    }
  }
  return readings_left ? std::vector<Link>{} : agreed;
}

// In a tight loop, a few readings can all pair a line with a function that the next line calls.
void PythonWalker::drop_doubtful_calls(const Interpreter& python, uint64_t thread_state,
                                       std::vector<Link>& links, ConfirmedCode& confirmed) {
  const auto call_into = [&](size_t place) {
    const CodePosition& caller = links[place - 1].position;
    return mix(mix(mix(0, caller.code), caller.instruction_bytes), links[place].position.code);
  };
  size_t known = 1, depth = links.size();
  while (known < depth && confirmed.count(call_into(known))) ++known;
  for (int reading = 0; reading < kReadingsOfANewCall && known < depth; ++reading) {
    depth = std::min(depth, common_depth(links, read_links(python, thread_state)));
  }
  for (; known < depth; ++known) confirmed.insert(call_into(known));
  while (known < links.size() && confirmed.count(call_into(known))) ++known;
  links.resize(std::min(known, links.size()));
}

// The innermost common frame may have gone on to another instruction.
size_t PythonWalker::common_depth(const std::vector<Link>& earlier,
                                  const std::vector<Link>& later) {
  size_t depth = 0;
  for (bool is_calling = true; is_calling && depth < std::min(earlier.size(), later.size());
       ++depth) {
    const Link &old = earlier[depth], &now = later[depth];
    if (old.frame != now.frame || old.position.code != now.position.code) break;
    is_calling = old.position.instruction_bytes == now.position.instruction_bytes;
  }
  return depth;
}

std::vector<PythonWalker::Link> PythonWalker::read_links(const Interpreter& python,
                                                         uint64_t thread_state) {
  const PythonLayout& layout = python.frames;
  frames_.renew();
  const uint64_t holder =
      layout.thread_c_frame < 0 ? thread_state : frames_.at(thread_state + layout.thread_c_frame);
  std::vector<Link> links;
  uint64_t frame = frames_.at(holder + layout.current_frame);
  for (size_t depth = 0; frame; frame = frames_.at(frame + layout.frame_previous)) {
    if (++depth > kDeepest) return {};
    if (layout.frame_owner >= 0 &&
        frames_.at<uint8_t>(frame + layout.frame_owner) >= kFirstInternalOwner) {
      continue;
    }
    const uint64_t code = frames_.at(frame + layout.frame_code) & ~kReferenceTags;
    const uint64_t instruction = frame + layout.frame_instruction;
    const int64_t bytes = layout.code_instructions < 0
                              ? int64_t{2} * frames_.at<int>(instruction)
                              : frames_.at(instruction) - code - layout.code_instructions;
    links.push_back({frame, {code, bytes}});
  }
  std::reverse(links.begin(), links.end());
  links.resize(std::min(links.size(), kFramesKept));
  return links;
}

// Stops at the first frame that cannot be running. A generator that has yielded has no caller.
std::vector<SampledFrame> PythonWalker::read_frames(const Interpreter& python,
                                                    const std::vector<Link>& links) {
  code_.renew();
  std::vector<SampledFrame> frames;
  for (const Link& link : links) {
    auto code = read_code(python, code_, link.position);
    if (!code || code->has_returned || (frames.empty() && code->is_resumable)) break;
    frames.push_back(std::move(code->frame));
  }
  return frames;
}

}  // namespace gputime
