// Obeys `gputime start` and `gputime stop`. They write a file in the profile, because that is the
// one thing that every process of a job can see, on whichever host it runs.
#pragma once

#include <string>

#include "session/recording_window.hpp"
#include "session/settings.hpp"

namespace gputime {

class RemoteControl {
 public:
  RemoteControl(const Settings& settings, RecordingWindow& window)
      : path_(settings.in_process ? "" : settings.profile + "/control"), window_(window) {}

  // True if there was a new command.
  bool obey();

  // Tells the waiting command that this process has obeyed.
  void acknowledge(const std::string& process_folder) const;

 private:
  const std::string path_;
  RecordingWindow& window_;
  std::string command_;  // "start-" or "stop-", and a random number
};

}  // namespace gputime
