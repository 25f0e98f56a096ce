#pragma once

#include <string>

#include "session/settings.hpp"

namespace gputime {

// Makes this process's folder in the profile, and returns its path even if that failed.
//
// The name is HOST-PID-NONCE. The nonce begins with the first five digits of the launcher's id, so
// that a launcher can find its own processes by name; recording/own_processes.py relies on that.
std::string make_process_folder(const Settings& settings);

}  // namespace gputime
