// Samples the threads of one process, and finds out when it becomes Python or runs another program.
#pragma once

#include <array>
#include <ctime>
#include <map>
#include <memory>
#include <optional>

#include "native_sampler.hpp"
#include "python_walker.hpp"
#include "sample_writer.hpp"
#include "thread_watch.hpp"

namespace gputime {

class SampledProcess {
 public:
  SampledProcess(pid_t pid, bool wants_native, SampleLog& log);

  // Returns false once the process has ended, or may not be read.
  bool sample(uint64_t now_ns);

  SampleWriter writer;

 private:
  struct Thread {
    Thread(pid_t pid, pid_t id) : watch(pid, id), walker(pid) {}
    ThreadWatch watch;
    PythonWalker walker;
    std::unique_ptr<NativeSampler> native;
    uint64_t seen_ns = 0;
  };
  // The random bytes that the kernel gives each new program. They change at an exec.
  struct Birthmark {
    uint64_t address = 0;
    std::array<char, 16> bytes{};
  };

  bool has_been_idle();
  bool notice_exec();
  void look_for_python(uint64_t now_ns);
  void sample_python(uint64_t now_ns);
  void sample_native(uint64_t now_ns);
  Thread& thread_with(pid_t id, uint64_t now_ns);

  const pid_t pid_;
  const bool wants_native_;
  SampleLog& log_;
  Birthmark birthmark_;
  std::optional<Interpreter> python_;
  uint64_t next_search_ns_ = 0, search_pause_ns_ = 0, cpu_ns_ = 0;
  clockid_t clock_{};  // of its CPU time
  bool has_clock_ = false;
  int idle_rounds_ = 0;
  Snapshot lists_{pid_};
  ConfirmedCode confirmed_;
  CodeMap code_map_{pid_};
  std::map<pid_t, Thread> threads_;
};

}  // namespace gputime
