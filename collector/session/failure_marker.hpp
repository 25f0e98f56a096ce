// Tells the report why this process has no log, or a log that stops. The cause is the name of an
// empty file in the profile, which takes no memory, thread or descriptor to make.
#pragma once

namespace gputime {

enum class Failure {
  kNoMemory,   // to start
  kNoThreads,  // to start
  kNoLog,      // its folder cannot be made or written to
  kStarved,    // memory or threads ran out after the start
};

// Reads where the launcher's profile is. Later calls do nothing, so a forked child does not depend
// on an environment that the program has since edited. Returns false if there is no launcher.
bool find_launcher() noexcept;

// Leaves at most one marker of each kind for a process.
void leave_failure_marker(Failure failure, int error = 0) noexcept;

}  // namespace gputime
