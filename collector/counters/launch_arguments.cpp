// Saves the shape and the arguments of a few launches of each kernel, for PC sampling. With them
// the launcher works out which addresses a warp touches. They never enter the profile.
//
// Each launch is a line: the symbol, the grid, the block, and the arguments in hexadecimal.
#include <mutex>
#include <unordered_map>
#include <utility>

#include "counters/driver.hpp"
#include "os/os.hpp"
#include "session/feature.hpp"

namespace gputime {
namespace {

constexpr size_t kMostArgumentBytes = 32 << 10;

struct Launch {
  CUfunction function;
  void** arguments;
};

Launch launch_of(const ApiFunction& function, const void* parameters) {
  if (function.name == "cuLaunchKernelEx") {
    const auto& launch = *static_cast<const cuLaunchKernelEx_params*>(parameters);
    return {launch.f, launch.kernelParams};
  }
  const auto& launch = *static_cast<const cuLaunchCooperativeKernel_params*>(parameters);
  return {launch.f, launch.kernelParams};  // cuLaunchKernel's parameters begin in the same way
}

// The handle may be of either type, and the driver tells of the end of the list by an error.
bool find_argument(CUfunction function, size_t index, size_t& offset, size_t& bytes) {
  for (const char* name : {"cuFuncGetParamInfo", "cuKernelGetParamInfo"}) {
    try {
      driver().call<decltype(&cuFuncGetParamInfo)>(name, function, index, &offset, &bytes);
      return offset + bytes <= kMostArgumentBytes;
    } catch (const ApiFailure& failure) {
      if (failure.result != CUDA_ERROR_INVALID_HANDLE) break;
    }
  }
  return false;
}

std::string arguments_in_hexadecimal(const Launch& launch) {
  std::string text;
  size_t offset = 0, bytes = 0;
  for (size_t index = 0; launch.arguments && find_argument(launch.function, index, offset, bytes);
       ++index) {
    text.resize(2 * offset, '0');
    for (const unsigned char byte :
         std::string_view(static_cast<char*>(launch.arguments[index]), bytes))
      text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text;
}

class LaunchArguments final : public Feature {
 public:
  explicit LaunchArguments(const FeatureSetup& setup) : folder_(setup.settings.kernel_code) {}

  bool wants_call(const ApiFunction& function) const override {
    return function.is_drivers && function.role == Role::kLaunch;
  }
  bool wants_flushes() const override { return true; }
  bool calls_cuda() const override { return true; }

  // At the exit of a launch that succeeded, its arguments are known to be readable.
  void on_call(const ApiFunction& function, const CUpti_CallbackData& call) override {
    LaunchShape shape;
    if (!succeeded(call) || !call.symbolName ||
        !function.read_launch_shape(call.functionParams, shape)) {
      return;
    }
    const Launch launch = launch_of(function, call.functionParams);
    if (!is_due(launch.function)) return;
    std::string line = call.symbolName;
    for (const uint32_t size :
         {shape.grid_x, shape.grid_y, shape.grid_z, shape.block_x, shape.block_y, shape.block_z}) {
      line += ' ' + std::to_string(size);
    }
    line += ' ' + arguments_in_hexadecimal(launch) + '\n';
    const std::lock_guard lock(mutex_);
    unsaved_ += line;
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    const std::string lines = std::exchange(unsaved_, {});
    lock.unlock();
    if (lines.empty()) return;
    const std::string path = folder_ + '/' + std::to_string(os::process_id()) + ".launches";
    os::create_file(path);
    os::append_to_file(path, lines);
  }

  void stop() override { flush(); }

 private:
  // The 1st, 2nd, 4th and so on, so that a warm-up does not stand for the whole run.
  bool is_due(CUfunction function) {
    const std::lock_guard lock(mutex_);
    const uint64_t number = ++launches_[function];
    return (number & (number - 1)) == 0;
  }

  const std::string folder_;
  std::mutex mutex_;
  std::unordered_map<CUfunction, uint64_t> launches_;
  std::string unsaved_;
};

}  // namespace

std::unique_ptr<Feature> make_launch_arguments(const FeatureSetup& setup) {
  return setup.settings.kernel_code.empty() ? nullptr : std::make_unique<LaunchArguments>(setup);
}

}  // namespace gputime
