// Stands in for the library of a PyTorch that is newer than any we know. Calling into it is a
// fault.
#include <cstdint>
#include <cstdlib>

extern "C" uint64_t aoti_torch_abi_version() { return uint64_t{7} << 56 | uint64_t{1} << 48; }

namespace at {
namespace sequence_number {
uint64_t peek() { std::abort(); }
}  // namespace sequence_number

struct RecordFunction {
  static uint64_t currentThreadId();
};
uint64_t RecordFunction::currentThreadId() { std::abort(); }
}  // namespace at

namespace torch::autograd {
void get_current_node() { std::abort(); }
}  // namespace torch::autograd
