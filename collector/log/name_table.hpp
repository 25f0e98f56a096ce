// The devices, and the names of threads, streams and devices. The whole run depends on them, so
// each is written to the log several times. Any thread may add to the table.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "log/chunk.hpp"
#include "log/repeat_schedule.hpp"

namespace gputime {

class NameTable {
 public:
  void add_device(const Device& device, std::string_view name, std::string_view uuid);
  // `kind` must be a string literal, because the table keeps the pointer.
  void add_label(Time time_ns, uint64_t id, const char* kind, std::string_view name);

  // Lets the table drop an ended thread's names, once they have been written twice.
  void end_thread(uint32_t id);

  void write_due(Chunk& chunk, const LogPosition& position);

 private:
  struct KnownDevice {
    Device record;
    std::string name, uuid;
    RepeatSchedule schedule{};
  };
  struct KnownLabel {
    Time time_ns{};
    std::string name;
    bool has_ended = false;
    uint32_t copies = 0;
    RepeatSchedule schedule{};
  };

  std::mutex mutex_;
  std::map<uint32_t, KnownDevice> devices_;
  std::map<std::pair<uint64_t, std::string_view>, KnownLabel> labels_;  // by id and kind
};

}  // namespace gputime
