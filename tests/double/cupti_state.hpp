// What the doubles of the driver and of CUPTI share. Both are in the double of libcuda; the double
// of libcupti only gives its version and links to it, so a test can call the driver without having
// loaded CUPTI.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <functional>
#include <string>

namespace fake {

uint64_t now_ns();
uint32_t cupti_version();

// Runs `body` between the enter and exit callbacks. Nested calls share the outer correlation id.
int api_call(const std::string& name, const void* parameters, const char* symbol,
             const std::function<int(uint32_t correlation)>& body);
void set_next_correlation(uint32_t id);
void finish_init();
void report_device();
void announce(CUpti_CallbackIdResource id, void* descriptor);
void shut_down(const char* message);  // as after a fatal error

// Hands a record to the activity API, if its kind is enabled. It is unfinished until `end_ns`.
void add_record(const void* record, uint64_t end_ns);
void drop_records(size_t count);
void force_enable(CUpti_ActivityKind kind);
bool is_enabled(CUpti_ActivityKind kind);

// Queues a kernel. A node's id has its graph's id in the upper half.
void run_kernel(uint32_t correlation, const char* symbol, uint64_t ns, uint32_t stream,
                uint32_t blocks, uint32_t threads, uint64_t graph_node = 0);
// Adds the kernel to the graph that is being captured. Returns false if there is none.
bool capture_kernel(const char* symbol, uint64_t ns);

// Tells the range profiler of a kernel.
enum class Measuring { kNot, kInOnePass, kByReplay };
Measuring measure_kernel(const char* symbol, uint64_t threads, uint64_t ns);

}  // namespace fake
