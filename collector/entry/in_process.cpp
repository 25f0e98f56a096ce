// The entry points of `gputime.record()`. Under a launcher they only hold its recording window
// open.
#include "entry/in_process.hpp"

#include "log/process_folder.hpp"
#include "os/os.hpp"
#include "session/cuda_tracing.hpp"
#include "session/recorder.hpp"

using namespace gputime;

namespace {

const char* describe(Failure failure) {
  if (failure == Failure::kNoThreads) return "no more threads can be started";
  return failure == Failure::kNoLog ? "the log cannot be written" : "out of memory";
}

// The pid and the holder. A forked child inherits its parent's, and may overrule it.
std::atomic<uint64_t> turn{0};

uint64_t turn_of(Holder holder) { return uint64_t{os::process_id()} << 8 | uint64_t(holder); }

}  // namespace

bool gputime::take_turn(Holder holder) {
  uint64_t seen = turn;
  return seen >> 8 != os::process_id() && turn.compare_exchange_strong(seen, turn_of(holder));
}

void gputime::end_turn() { turn = 0; }

const char* gputime::begin_recording(const char* profile, const char* launcher, const char* cupti,
                                     int64_t origin_unix_ns, Stacks stacks) {
  static std::string failure;
  if (!Recorder::can_enter()) return describe(Failure::kNoMemory);
  try {
    Settings settings;
    settings.in_process = true;
    settings.cupti = cupti;
    ThreadState* const thread = Recorder::this_thread_with(settings);
    if (!thread) return describe(Recorder::failure());
    Recorder& recorder = thread->recorder;
    if (recorder.settings.in_process) {
      settings.profile = profile;
      settings.launcher = launcher;
      settings.origin_ns = settings.launched_ns = origin_unix_ns + os::now_ns() - os::unix_ns();
      recorder.begin_log(settings);
      recorder.stacks = stacks;
      if (is_tracing(*thread)) {
        resume_tracing();
      } else {
        recorder.health.clear_notes();
        start_tracing(*thread);
      }
    }
    recorder.window.hold(true);
    failure = recorder.health.noted(Note::kCuptiError);
    if (const std::string tool = recorder.health.noted(Note::kCuptiHolder); !tool.empty())
      failure += " (" + tool + ")";
  } catch (const NoProcessFolder&) {
    return describe(Failure::kNoLog);
  } catch (const std::exception&) {
    return describe(Failure::kNoMemory);
  }
  return failure.empty() ? nullptr : failure.c_str();
}

// Returns null, or why CUDA cannot be traced. `gputime_end` must follow in either case.
GPUTIME_ENTRY const char* gputime_begin(const char* profile, const char* launcher,
                                        const char* cupti, int64_t origin_unix_ns) {
  if (!take_turn(Holder::kProgram)) return "`gputime attach` is recording it";
  return begin_recording(profile, launcher, cupti, origin_unix_ns);
}

// All that has finished is in the log when this returns.
GPUTIME_ENTRY void gputime_end() {
  if (turn != turn_of(Holder::kProgram)) return;
  if (Recorder* const recorder = Recorder::existing()) {
    guarded([&] {
      recorder->window.hold(false);
      if (!recorder->settings.in_process) return recorder->flush(std::chrono::seconds(30));
      stop_features();
      recorder->end_log();
      stop_tracing();
    });
  }
  end_turn();
}

// Returns the time since the profile's origin.
GPUTIME_ENTRY int64_t gputime_now() {
  Recorder* const recorder = Recorder::existing();
  return recorder ? os::now_ns() - recorder->writer.origin_ns() : 0;
}
