// A module of GPU code, which is an ELF file. Whatever its bytes are, reading it is safe.
#pragma once

#include <cupti.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <vector>

namespace gputime {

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
    if (const auto place = read<uint16_t>(0x3e); place < sections_.size())
      section_names_ = content(sections_[place]);
  }

  static Module announced(const CUpti_ResourceData* resource) {
    const auto* loaded = static_cast<const CUpti_ModuleResourceData*>(resource->resourceDescriptor);
    return Module(loaded && loaded->pCubin ? std::string_view(loaded->pCubin, loaded->cubinSize)
                                           : "");
  }

  std::string_view bytes() const { return bytes_; }
  bool has_lines() const { return find(".debug_line").size; }

  // Calls `take(kernel, bytes)` with the stack that each thread of each kernel needs.
  template <class Take>
  void for_each_stack_size(Take take) const {
    // An attribute is a format, a kind and 16 bits, which in one format count the bytes that
    // follow.
    const Section info = find(".nv.info");
    for (uint64_t at = info.offset; at - info.offset + 12 <= content(info).size(); at += 4) {
      if (read<uint8_t>(at) != kSized) continue;
      if (read<uint8_t>(at + 1) == kStackSize && read<int32_t>(at + 8) >= 0) {
        const uint64_t symbol = symbols_.offset + read<uint32_t>(at + 4) * sizeof(Symbol);
        take(name_of(read<Symbol>(symbol)), read<uint32_t>(at + 8));
      }
      at += read<uint16_t>(at + 2);
    }
  }

  // Returns the kernels that call, at any depth, a function with this text in its name. The
  // relocations and the call graph say which function calls which.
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
  static constexpr uint8_t kFunction = 2, kIsKernel = 0x10, kSized = 4, kStackSize = 0x12;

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

  static std::string_view text_at(std::string_view texts, size_t place) {
    const std::string_view rest = texts.substr(std::min(place, texts.size()));
    return rest.substr(0, rest.find('\0'));
  }

  std::string_view name_of(const Symbol& symbol) const { return text_at(names_, symbol.name); }

  Section find(std::string_view name) const {
    for (const Section& section : sections_) {
      if (text_at(section_names_, section.name) == name) return section;
    }
    return {};
  }

  std::string_view bytes_, names_, section_names_;
  std::vector<Section> sections_;
  Section symbols_{};
};

}  // namespace gputime
