// Allocates, loads libraries, forks, starts threads and launches without pause, until its input
// ends. It checks its own work, and that its sleeps last as long as they should.
#include <dlfcn.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "driver.hpp"

using namespace std::chrono_literals;

std::atomic<long> rounds[6];

void check(bool holds, const char* what) {
  if (!holds) std::fprintf(stderr, "%s\n", what), std::abort();
}

void allocate() {
  std::vector<std::vector<char>> blocks;
  for (int size = 1; size < 1 << 18; size *= 3) blocks.emplace_back(size, 'x');
}

void load() {
  void* const library = dlopen("libanl.so.1", RTLD_NOW);
  check(library && dlclose(library) == 0, "loading failed");
}

void make_child() {
  const pid_t child = fork();
  if (child == 0) allocate(), _exit(7);
  int status;
  check(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7, "a child failed");
}

void launch() {
  double_launch_many("work", 20'000, 5);
  double_synchronize();
}

void sleep_exactly() {
  const auto start = std::chrono::steady_clock::now();
  volatile double kept = 1.5;
  check(poll(nullptr, 0, 15) == 0 && usleep(15'000) == 0, "a sleep was interrupted");
  check(std::chrono::steady_clock::now() - start >= 30ms && kept == 1.5, "a sleep was cut short");
}

int main() {
  double_init();
  void (*const jobs[])() = {
      allocate, load, make_child, [] { std::thread(allocate).join(); }, launch, sleep_exactly};
  for (int job = 0; job < 6; ++job) {
    std::thread([=] {
      for (;; ++rounds[job]) jobs[job]();
    }).detach();
  }
  // Each line of input is answered once every thread has gone round again.
  for (; std::getchar() != EOF; std::puts("alive"), std::fflush(stdout)) {
    for (auto& count : rounds) {
      for (const long before = count; count < before + 2;) sched_yield();
    }
  }
  _exit(0);
}
