// The sampler's entry points. It runs on a thread of the launcher, and reads the program from
// outside.
#pragma once

#include <cstdint>

#define GPUTIME_ENTRY extern "C" __attribute__((visibility("default")))

namespace gputime {
class Sampler;
}

struct SamplerRequest {
  const char *folder, *launcher;
  int64_t origin_unix_ns;
  int64_t delay_ns, duration_ns, every_ns, most_bytes;  // each may be 0
  int64_t wants_native;
};

// Returns null if there is no memory or no thread for it.
GPUTIME_ENTRY gputime::Sampler* gputime_start_sampling(const SamplerRequest* request);

// Says which processes belong to the job now.
GPUTIME_ENTRY void gputime_sample_processes(gputime::Sampler* sampler, const int* pids, int count);

// Returns once the log is complete.
GPUTIME_ENTRY void gputime_stop_sampling(gputime::Sampler* sampler);

// All addresses are in the other process.
struct InjectionRequest {
  uint64_t functions[3];             // pthread_create, dlopen and dlsym
  uint64_t spare_code, spare_bytes;  // executable memory that nothing uses
  const char *library, *profile;
  const long* sleeping_calls;
  const uint64_t (*libc_code)[2];  // each from an address up to another
  uint64_t sleeping_call_count, libc_code_count;
};

// Returns 0 or an error number, which is EAGAIN if the thread is not asleep in a safe place now.
GPUTIME_ENTRY int gputime_inject(int thread, const InjectionRequest* request);
