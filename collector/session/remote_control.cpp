#include "session/remote_control.hpp"

#include "os/os.hpp"

namespace gputime {

bool RemoteControl::obey() {
  if (path_.empty()) return false;
  const std::string command = os::read_file(path_);
  const bool starts = command.rfind("start-", 0) == 0, stops = command.rfind("stop-", 0) == 0;
  if (command == command_ || !(starts || stops) || command.find('/') != command.npos) return false;
  command_ = command;
  window_.set_paused(stops);
  return true;
}

void RemoteControl::acknowledge(const std::string& process_folder) const {
  os::create_file(process_folder + "/obeyed-" + command_);
}

}  // namespace gputime
