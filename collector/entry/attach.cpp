// The entry point of `gputime attach`, which runs on a thread that was started for it. The two
// speak through files in the profile, and the recording ends by itself if the command is killed.
#include <pthread.h>

#include <csignal>
#include <cstring>
#include <sstream>
#include <thread>

#include "entry/in_process.hpp"
#include "os/os.hpp"
#include "session/recorder.hpp"

namespace gputime {
namespace {

constexpr std::chrono::milliseconds kLookPeriod{20};

struct Request {
  std::string folder, launcher, cupti, origin_unix_ns, command_pid, stacks;

  explicit Request(std::string profile) : folder(std::move(profile)) {
    std::istringstream lines(os::read_file(folder + "/attach-request"));
    for (std::string* field : {&launcher, &origin_unix_ns, &command_pid, &cupti, &stacks})
      std::getline(lines, *field, '\0');
  }

  bool has(const char* file) const { return !os::read_file(folder + file).empty(); }

  bool is_wanted() const {
    const std::string status =
        command_pid.empty() ? "" : os::read_file("/proc/" + command_pid + "/stat");
    return !status.empty() && status.find(") Z ") == status.npos && has("/attach-request");
  }

  void answer(const char* file, const std::string& text) const {
    if (os::create_file(folder + file) == 0) os::append_to_file(folder + file, text + '\n');
  }
};

template <class Test>
bool wait_while_wanted(const Request& request, Test is_done) {
  for (; request.is_wanted(); std::this_thread::sleep_for(kLookPeriod)) {
    if (is_done()) return true;
  }
  return false;
}

// CUPTI stays attached afterwards, and paused. Detaching it is safe only while no thread is inside
// CUDA, which a stranger to the program cannot know.
void record(const Request& request) {
  // A thread that an earlier command started may have read this command's folder too.
  if (os::create_file(request.folder + "/attach-claimed") != 0) return;
  const char* const failure =
      begin_recording(request.folder.c_str(), request.launcher.c_str(), request.cupti.c_str(),
                      std::strtoll(request.origin_unix_ns.c_str(), nullptr, 10),
                      request.stacks == "native" ? Stacks::kNative : Stacks::kPython);
  request.answer("/attach-begun", failure ? failure : "");
  Recorder* const recorder = Recorder::existing();
  if (!recorder) return;
  if (!failure) wait_while_wanted(request, [&] { return request.has("/attach-closing"); });
  recorder->window.hold(false);
  if (!failure) wait_while_wanted(request, [] { return false; });  // while launched work ends
  recorder->end_log();
  request.answer("/attach-ended", "");
}

}  // namespace
}  // namespace gputime

// `paths` is this library's path, and then the profile's, each ended by NUL.
GPUTIME_ENTRY void gputime_serve_attach(const char* paths) {
  using namespace gputime;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_detach(pthread_self());
  if (!Recorder::can_enter()) return;
  guarded([&] {
    const Request request(paths + std::strlen(paths) + 1);
    if (!wait_while_wanted(request, [] { return take_turn(Holder::kAttach); })) return;
    guarded([&] { record(request); });
    end_turn();
  });
}
