// Asks the launcher to make or open a file of the profile for a process that cannot do so itself,
// such as one that has dropped its privileges. recording/file_service.py is the other end.
#pragma once

#include "os/linux/descriptors.hpp"

namespace gputime::os {

enum class FileRequest : char { kMakeFolder = 'd', kCreate = 'c', kAppend = 'a', kRead = 'r' };

// Returns 0, the launcher's error, or `own_error` if the launcher cannot be asked. It does not
// allocate. Call it inside `with_own_descriptors`.
int ask_launcher(FileRequest request, const char* path, int own_error,
                 Descriptor* opened = nullptr) noexcept;

}  // namespace gputime::os
