// Usage: sampling_host FOLDER PROGRAM ARGS   runs the program, and samples it and its children.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "sampler.hpp"

int main(int, char** arguments) {
  pid_t program;
  if (posix_spawn(&program, arguments[2], nullptr, nullptr, arguments + 2, environ)) return 127;
  const SamplerRequest request{arguments[1], "00000000", 0, 0, 0, 0, 0, 1};
  gputime::Sampler* const sampler = gputime_start_sampling(&request);
  const std::string pid = std::to_string(program);
  int status;
  while (!waitpid(program, &status, WNOHANG)) {
    std::vector<int> pids{program};
    std::ifstream children("/proc/" + pid + "/task/" + pid + "/children");
    for (int child; children >> child;) pids.push_back(child);
    gputime_sample_processes(sampler, pids.data(), pids.size());
    usleep(10'000);
  }
  gputime_stop_sampling(sampler);
  return status != 0;
}
