#pragma once

#include <exception>
#include <string>

#include "session/settings.hpp"

namespace gputime {

struct NoProcessFolder : std::exception {
  explicit NoProcessFolder(int error) : error(error) {}
  int error;
};

// Makes this process's folder in the profile and returns its path, or throws NoProcessFolder.
//
// The name is HOST-PID-NONCE. The nonce begins with the first five digits of the launcher's id, so
// that a launcher can find its own processes by name; recording/own_processes.py relies on that.
std::string make_process_folder(const Settings& settings);

}  // namespace gputime
