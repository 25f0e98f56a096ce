#include "stacks/autograd_links.hpp"

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "os/os.hpp"
#include "stacks/stack_nodes.hpp"

namespace gputime {
namespace {

using Release = std::pair<int, int>;
constexpr Release kOldestKnown{2, 4}, kNewestKnown{2, 14};

constexpr uint64_t kSearchPeriodNs = 1'000'000'000;
constexpr uint64_t kFurthestNeighbour = 64;

Release release_of(void* library, const std::string& path) {
  if (void* const abi = os::find_symbol(library, "aoti_torch_abi_version")) {
    const uint64_t version = reinterpret_cast<uint64_t (*)()>(abi)();
    if (version >> 56) return {version >> 56, version >> 48 & 0xff};
  }
  const std::string source = os::read_file(path.substr(0, path.rfind('/')) + "/../version.py");
  const size_t at = source.find("__version__ =");
  Release release{0, 0};
  if (at != source.npos) {
    std::sscanf(&source[at], "__version__ = '%d.%d", &release.first, &release.second);
  }
  return release;
}

uint64_t key_of(uint64_t thread, uint64_t number) { return thread << 48 ^ (number + 1); }

}  // namespace

// What get_current_node() returns: a std::shared_ptr, or in newer releases a c10::intrusive_ptr,
// which fills only the first word. Nightly builds changed over in the middle of a version, so the
// result tells which it is, and not the version.
struct AutogradLinks::NodeReference {
  ~NodeReference() {}  // not trivial, so that it is returned through memory as both of those are

  uint64_t* node;
  void* control_block;
};

std::string AutogradNode::name() const {
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = readable ? readable.get() : type->name();
  const size_t scope = name.rfind("::", name.find('<'));
  return scope == name.npos ? name : name.substr(scope + 2);
}

void AutogradLinks::find_pytorch(Health& health) {
  uint64_t due_ns = next_search_ns_;
  const uint64_t now_ns = os::now_ns();
  if (has_pytorch() || now_ns < due_ns ||
      !next_search_ns_.compare_exchange_strong(due_ns, now_ns + kSearchPeriodNs))
    return;
  if (!os::find_loaded_library("torch_cpu.dll").empty()) {
    has_pytorch_ = true;
    return health.note(Note::kUnknownPytorch, "for Windows");  // MSVC lays out its types otherwise
  }
  const std::string path = os::find_loaded_library("libtorch_cpu.");
  std::string error;
  void* const library = path.empty() ? nullptr : os::open_library(path, error);
  if (!library || has_pytorch_.exchange(true)) return;

  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(os::find_symbol(library, name));
    return function != nullptr;
  };
  const Release release = release_of(library, path);
  if (release < kOldestKnown || release > kNewestKnown ||
      !find(next_number_, "_ZN2at15sequence_number4peekEv") ||
      !find(thread_number_, "_ZN2at14RecordFunction15currentThreadIdEv") ||
      !find(current_node_, "_ZN5torch8autograd16get_current_nodeEv")) {
    return health.note(Note::kUnknownPytorch, release.first ? std::to_string(release.first) + '.' +
                                                                  std::to_string(release.second)
                                                            : "of an unknown version");
  }
  forwards_ = static_cast<Forward*>(os::reserve_memory(kRemembered * sizeof(Forward)));
  works_.store(true, std::memory_order_release);
}

std::optional<AutogradNode> AutogradLinks::running_node() const {
  if (!works_.load(std::memory_order_acquire)) return {};
  // The result is made in place, so a word that PyTorch does not write stays zero. The compiler
  // must not know that the zeros precede the object's life, or it would drop them.
  alignas(NodeReference) char storage[sizeof(NodeReference)] = {};
  char* place = storage;
  asm volatile("" : "+r"(place) : : "memory");
  const NodeReference* const reference = new (place) NodeReference(current_node_());
  uint64_t* const words = reference->node;
  if (!words) return {};

  const bool is_shared = reference->control_block;
  const uint64_t* const fields = words + (is_shared ? 3 : 2);
  const AutogradNode node{reinterpret_cast<const std::type_info* const*>(words[0])[-1], fields[3],
                          fields[0]};
  // The engine holds two references while the node runs, so dropping ours never frees anything.
  if (is_shared) {
    std::launder(reinterpret_cast<std::shared_ptr<void>*>(place))->~shared_ptr();
  } else {
    __atomic_fetch_sub(&words[1], 1, __ATOMIC_ACQ_REL);
  }
  return node;
}

// An operation builds its node before it launches. Later operations that need no gradient see the
// same number, so the first stack is kept.
void AutogradLinks::remember_forward(uint64_t stack) {
  if (!works_.load(std::memory_order_acquire)) return;
  const uint64_t next = next_number_();
  if (next == 0) return;
  const uint64_t thread = thread_number_(), key = key_of(thread, next - 1);
  Forward& forward = slot(thread, next - 1);
  if (forward.key.load(std::memory_order_relaxed) == key) return;
  forward.stack.store(stack, std::memory_order_relaxed);
  forward.key.store(key, std::memory_order_release);
}

// A view launches nothing going forward, but may going backward. It goes to the next operation,
// which is nearly always the one that uses it. `_unsafe_view` instead finishes the one before it.
uint64_t AutogradLinks::forward_stack(const AutogradNode& node) const {
  if (const uint64_t stack = stack_of(node.thread, node.number)) return stack;
  const int64_t first_way = std::strstr(node.type->name(), "UnsafeView") ? -1 : 1;
  for (const int64_t way : {first_way, -first_way}) {
    for (uint64_t distance = 1; distance <= kFurthestNeighbour; ++distance) {
      if (const uint64_t stack = stack_of(node.thread, node.number + way * distance)) return stack;
    }
  }
  return kNoStack;
}

AutogradLinks::Forward& AutogradLinks::slot(uint64_t thread, uint64_t number) const {
  return forwards_[(number + thread * 0x9e37) % kRemembered];
}

uint64_t AutogradLinks::stack_of(uint64_t thread, uint64_t number) const {
  const Forward& forward = slot(thread, number);
  const bool is_its = forward.key.load(std::memory_order_acquire) == key_of(thread, number);
  return is_its ? forward.stack.load(std::memory_order_relaxed) : kNoStack;
}

}  // namespace gputime
