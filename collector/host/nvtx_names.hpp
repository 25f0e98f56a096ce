// NVTX's strings and domains. Their handles stay valid for good, in forked children too.
#pragma once

#include <new>
#include <string>
#include <string_view>

#include "host/events.hpp"

namespace gputime {

const std::string* register_string(std::string_view text);

// One domain for each name, however many libraries create it. The empty name is the default.
const RangeDomain* domain_named(std::string_view name);

// It cannot throw, and it outlives exit handlers.
inline const RangeDomain& default_domain() {
  alignas(RangeDomain) static char room[sizeof(RangeDomain)];
  static const RangeDomain* const domain = new (room) RangeDomain{0, ""};
  return *domain;
}

// It holds the ranges of `--operators`. The first call may throw std::bad_alloc.
inline const RangeDomain& operator_domain() {
  static const RangeDomain* const domain = domain_named("gputime operators");
  return *domain;
}

}  // namespace gputime
