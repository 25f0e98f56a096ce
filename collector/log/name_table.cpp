#include "log/name_table.hpp"

#include <iterator>

namespace gputime {

void NameTable::add_device(const Device& device, std::string_view name, std::string_view uuid) {
  const std::lock_guard lock(mutex_);
  devices_[device.device] = {device, std::string(name), std::string(uuid)};
}

void NameTable::add_label(Time time_ns, uint64_t id, const char* kind, std::string_view name) {
  const std::lock_guard lock(mutex_);
  KnownLabel& label = labels_[{id, kind}];
  // Threads are drained one after another, so an older name may arrive after a newer one.
  if (time_ns >= label.time_ns) label = {time_ns, std::string(name)};
}

void NameTable::end_thread(uint32_t id) {
  const std::lock_guard lock(mutex_);
  for (const char* kind : {"os_thread", "thread"}) {
    const auto found = labels_.find({id, kind});
    if (found != labels_.end()) found->second.has_ended = true;
  }
}

void NameTable::write_due(Chunk& chunk, const LogPosition& position) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, device] : devices_) {
    if (!device.schedule.take_turn(position)) continue;
    device.record.name = chunk.text(device.name);
    device.record.uuid = chunk.text(device.uuid);
    chunk.add(device.record);
  }
  for (auto each = labels_.begin(); each != labels_.end();) {
    auto& [key, label] = *each;
    if (label.schedule.take_turn(position)) {
      chunk.add(Label{label.time_ns, key.first, chunk.text(key.second), chunk.text(label.name)});
      ++label.copies;
    }
    each = label.has_ended && label.copies >= 2 ? labels_.erase(each) : std::next(each);
  }
}

}  // namespace gputime
