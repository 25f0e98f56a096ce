// Prints a program's result, and its steps' times by its own clock, as own_clock.py does.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>

class Clock {
 public:
  void end_step() {
    const auto now = std::chrono::steady_clock::now();
    steps_ += (steps_.empty() ? "" : ",") + std::to_string((now - latest_).count());
    latest_ = now;
  }

  void print(double result) const {
    std::printf("{\"result\": %.6g, \"steps_ns\": [%s]}\n", result, steps_.c_str());
  }

 private:
  std::chrono::steady_clock::time_point latest_ = std::chrono::steady_clock::now();
  std::string steps_;
};
