// Notes the kernels that can launch other work from the GPU, which CUPTI does not report.
//
// A module is an ELF file. Its relocations and its call graph say which of its functions call
// which, and so which of them lead to the device runtime's functions for launching.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "session/feature.hpp"

namespace gputime {
namespace {

constexpr size_t kLongestNoteBytes = 16 << 10;

class Module {
 public:
  explicit Module(std::string_view bytes) : bytes_(bytes) {
    if (bytes.substr(0, 5) != "\177ELF\2") return;
    const auto first = read<uint64_t>(0x28);
    for (size_t place = 0; place < read<uint16_t>(0x3c); ++place) {
      sections_.push_back(read<Section>(first + place * sizeof(Section)));
      if (sections_.back().type == kSymbolTable) symbols_ = sections_.back();
    }
    if (symbols_.link < sections_.size()) names_ = content(sections_[symbols_.link]);
  }

  // Returns the kernels that call, at any depth, a function with this text in its name.
  std::set<std::string_view> kernels_calling(std::string_view text) const {
    if (names_.find(text) == names_.npos) return {};
    std::multimap<uint32_t, uint32_t> callers;  // the sections that refer to each symbol
    for (const Section& section : sections_) {
      const size_t step = section.type == kRelocations ? 16 : section.type == kWithAddends ? 24 : 0;
      for (size_t at = 0; step && at + step <= content(section).size(); at += step) {
        callers.emplace(read<uint32_t>(section.offset + at + 12), section.info);
      }
      if (section.type == kCallGraph) add_direct_calls(section, callers);
    }
    std::set<uint32_t> calling_sections;
    std::set<std::string_view> kernels;
    for (size_t known = -1; known != calling_sections.size();) {
      known = calling_sections.size();
      for (uint32_t number = 0; number < content(symbols_).size() / sizeof(Symbol); ++number) {
        const auto symbol = read<Symbol>(symbols_.offset + number * sizeof(Symbol));
        if ((symbol.info & 0xf) != kFunction) continue;
        const bool calls = calling_sections.count(symbol.section);
        if (symbol.other & kIsKernel) {
          if (calls) kernels.insert(name_of(symbol));
        } else if (calls || (!symbol.section && name_of(symbol).find(text) != text.npos)) {
          const auto [first, last] = callers.equal_range(number);
          std::for_each(first, last, [&](auto& each) { calling_sections.insert(each.second); });
        }
      }
    }
    return kernels;
  }

 private:
  struct Section {
    uint32_t name, type;
    uint64_t flags, address, offset, size;
    uint32_t link, info;
    uint64_t alignment, entry_size;
  };
  struct Symbol {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
  };
  static constexpr uint32_t kSymbolTable = 2, kWithAddends = 4, kRelocations = 9;
  static constexpr uint32_t kCallGraph = 0x70000001;
  static constexpr uint8_t kFunction = 2, kIsKernel = 0x10;

  template <class Value>
  Value read(uint64_t at) const {
    Value value{};
    if (at < bytes_.size() && sizeof value <= bytes_.size() - at)
      std::memcpy(&value, &bytes_[at], sizeof value);
    return value;
  }

  // Without -rdc, a call goes through a table of constants, so no relocation names the caller. The
  // call graph is lists of pairs of symbols. Each list opens with a negative number, and the first
  // has the direct calls.
  void add_direct_calls(const Section& graph, std::multimap<uint32_t, uint32_t>& callers) const {
    for (size_t at = 8; at + 8 <= content(graph).size(); at += 8) {
      const auto callee = read<int32_t>(graph.offset + at + 4);
      if (callee < 0) return;
      const auto caller = read<uint32_t>(graph.offset + at);
      callers.emplace(callee, read<Symbol>(symbols_.offset + caller * sizeof(Symbol)).section);
    }
  }

  std::string_view content(const Section& section) const {
    return bytes_.substr(std::min<uint64_t>(section.offset, bytes_.size()), section.size);
  }

  std::string_view name_of(const Symbol& symbol) const {
    const std::string_view rest = names_.substr(std::min<size_t>(symbol.name, names_.size()));
    return rest.substr(0, rest.find('\0'));
  }

  std::string_view bytes_, names_;
  std::vector<Section> sections_;
  Section symbols_{};
};

class DeviceLaunches final : public Feature {
 public:
  explicit DeviceLaunches(const FeatureSetup& setup) : sink_(setup.sink) {}

  bool wants_resource_event(CUpti_CallbackIdResource id) const override {
    return id == CUPTI_CBID_RESOURCE_MODULE_LOADED;
  }

  void start() override {  // each recording has its own notes
    const std::lock_guard lock(mutex_);
    for (const auto& [note, symbols] : symbols_) sink_.note(note, symbols);
  }

  void on_resource_event(CUpti_CallbackIdResource, const CUpti_ResourceData* resource) override {
    const auto* loaded = static_cast<const CUpti_ModuleResourceData*>(resource->resourceDescriptor);
    if (!loaded || !loaded->pCubin) return;
    const Module module({loaded->pCubin, loaded->cubinSize});
    add(Note::kLaunchesKernels, module.kernels_calling("LaunchDevice"));
    add(Note::kLaunchesGraphs, module.kernels_calling("cudaGraphLaunch"));
  }

 private:
  void add(Note note, const std::set<std::string_view>& kernels) {
    for (const std::string_view kernel : kernels) {
      const std::lock_guard lock(mutex_);
      std::string& symbols = symbols_[note];
      const std::string word = ' ' + std::string(kernel) + ' ';
      if (symbols.size() < kLongestNoteBytes && symbols.find(word) == word.npos) symbols += word;
      sink_.note(note, symbols);
    }
  }

  const FeatureSink sink_;
  std::mutex mutex_;
  std::map<Note, std::string> symbols_;
};

}  // namespace

std::unique_ptr<Feature> make_device_launches(const FeatureSetup& setup) {
  return std::make_unique<DeviceLaunches>(setup);
}

}  // namespace gputime
