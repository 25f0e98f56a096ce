// The names of the push/pop ranges that a thread is inside, for the graph nodes that it captures.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "host/events.hpp"

namespace gputime {

// It never allocates. A range that does not fit is left out.
class OpenRanges {
 public:
  void push(const RangeDomain* domain, uint32_t depth, std::string_view name) {
    const size_t start = count_ ? ranges_[count_ - 1].end : 0;
    if (count_ == kMostRanges || name.size() > sizeof names_ - start) return;
    if (!name.empty()) std::memcpy(names_ + start, name.data(), name.size());
    ranges_[count_++] = {domain, depth, uint32_t(start), uint32_t(start + name.size())};
  }

  // Ranges of different domains need not nest, so this may leave a hole in the names.
  void pop(const RangeDomain* domain, uint32_t depth) {
    for (size_t place = count_; place-- > 0;) {
      if (ranges_[place].domain != domain) continue;
      if (ranges_[place].depth != depth) return;
      std::copy(ranges_ + place + 1, ranges_ + count_, ranges_ + place);
      --count_;
      return;
    }
  }

  template <class Visit>
  void outermost_first(Visit visit) const {
    for (size_t place = 0; place < count_; ++place) {
      const Open range = ranges_[place];
      visit(*range.domain, std::string_view(names_ + range.start, range.end - range.start));
    }
  }

 private:
  struct Open {
    const RangeDomain* domain;
    uint32_t depth, start, end;
  };
  static constexpr size_t kMostRanges = 32;

  Open ranges_[kMostRanges];
  size_t count_ = 0;
  char names_[4 << 10];
};

}  // namespace gputime
