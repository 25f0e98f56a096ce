// Usage: windows_app return|ExitProcess|TerminateProcess|crash STATUS
#include <nvtx3/nvToolsExt.h>
#include <windows.h>

#include <cstdio>
#include <string>
#include <thread>

#include "driver.hpp"

int main(int, char** arguments) {
  const std::string ending = arguments[1];
  const unsigned status = std::stoul(arguments[2], nullptr, 0);
  double_init();
  nvtxRangePushW(L"wide \u00e9\U0001F600");
  std::thread([] { double_launch_many("_Z5otherPf", 2000, 500); }).join();
  double_copy("cudaMemcpy", 1, 1, 3, 4096, 1000, 7);
  double_synchronize();
  nvtxRangePop();
  std::puts("its own output");
  std::fflush(stdout);
  if (ending == "TerminateProcess" || ending == "crash") Sleep(1000);
  if (ending == "TerminateProcess") TerminateProcess(GetCurrentProcess(), status);
  if (ending == "crash") RaiseException(status, 0, 0, nullptr);
  double_launch_many("last", 1000, 25);  // only the flush at exit can save these
  if (ending == "ExitProcess") ExitProcess(status);
  return status;
}
