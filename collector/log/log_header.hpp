#pragma once

#include <string>

#include "session/settings.hpp"

namespace gputime {

// The JSON that opens every segment: who is writing, and how each record is laid out.
std::string log_header(const Settings& settings);

}  // namespace gputime
