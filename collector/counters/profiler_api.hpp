// CUPTI's counter APIs, which all take one struct of parameters. Failures are thrown.
#pragma once

#include <cupti.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <stdexcept>
#include <string>
#include <vector>

// Macros, because each needs a name both as a type and as text.
#define PARAMETERS(Type, name) \
  Type name{};                 \
  name.structSize = Type##_STRUCT_SIZE
#define CALL(api, function, ...) (api).call<decltype(&function)>(#function, __VA_ARGS__)

namespace gputime {

using Image = std::vector<uint8_t>;

struct ApiFailure : std::runtime_error {
  static constexpr int kMissing = -1;
  ApiFailure(const std::string& message, int result) : runtime_error(message), result(result) {}
  const int result;
};

// Any library whose functions return 0 for success: CUPTI, the driver or NVML.
class Api {
 public:
  explicit Api(void* library) : library_(library) {}
  static Api open(const std::string& path);

  template <class Function, class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(name, reinterpret_cast<Function>(find(name))(arguments...));
  }

 private:
  void* find(const char* name) const;
  void check(const char* name, int result) const;

  void* library_;
};

// Opens CUPTI, after the libraries that its counter APIs need.
Api open_counter_api(const std::string& cupti_path);

void start_profiler(const Api& cupti);

// The passes in which one chip measures a set of counters. It also decodes their values.
class CounterSchedule {
 public:
  CounterSchedule(const Api& cupti, CUpti_ProfilerType type, int device, const Image& available,
                  const std::vector<std::string>& counters);
  CounterSchedule(const CounterSchedule&) = delete;
  ~CounterSchedule();

  std::vector<double> evaluate(const Image& data, size_t index);

  std::vector<const char*> names;  // they point into `counters`
  Image config;
  size_t passes = 0;

 private:
  const Api cupti_;
  CUpti_Profiler_Host_Object* host_ = nullptr;
};

}  // namespace gputime
