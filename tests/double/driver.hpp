// The calls that test programs make. Work takes real time: each stream runs its work in order.
#pragma once

#include <cstdint>

extern "C" {

void double_init();
int double_launch(const char* call, const char* symbol, uint64_t ns, uint32_t stream,
                  uint32_t blocks, uint32_t threads);
void double_launch_many(const char* symbol, uint64_t ns, uint64_t count);
void double_copy(const char* call, uint32_t kind, uint32_t from, uint32_t to, uint64_t bytes,
                 uint64_t ns, uint32_t stream);
void double_memset(uint64_t bytes, uint32_t value, uint64_t ns);
void double_memory(uint32_t operation, uint64_t address, uint64_t bytes, uint32_t kind,
                   uint64_t pool_bytes);
void double_managed(uint32_t counter, uint64_t address, uint64_t value, uint64_t ns,
                    uint32_t flags);
void double_synchronize();
void double_synchronize_stream(uint32_t stream);
void double_record_event(uint64_t event, uint32_t stream);
void double_wait_for_event(uint32_t stream, uint64_t event);
int double_call(const char* call, const char* nested, int result, uint64_t ns);
int double_refuse_memory(uint64_t bytes);
void double_poll(const char* call, uint32_t stream);  // until the stream is idle
void double_start_kernels_early(uint64_t ns);         // as under programmatic dependent launch
void double_enter_green_context(uint32_t multiprocessors);
void double_load_module(const char* bytes, uint64_t size);
int double_traces_peer_copies();

void double_unload_module();  // which loses the samples that have not been read
void double_sample(const char* cubin, uint64_t size, const char* symbol, uint64_t offset,
                   const char* reason, uint32_t count);
// `shape` is the grid and then the block.
void double_launch_with(const char* symbol, uint64_t ns, const uint32_t* shape, void** arguments,
                        const uint64_t* sizes, uint64_t count);

// Graphs are known by number. Launches between the first two of these calls are captured.
int double_begin_capture();
void double_end_capture();
void double_capture_allocation();
void double_capture_loop(const char* symbol, uint64_t ns, uint32_t iterations);
void double_capture_child(const char* call, uint32_t graph);
int double_instantiate(uint32_t graph);
void double_disable_nodes(uint32_t instance);
void double_replay(uint32_t instance);

// A call that stays in progress until another thread releases it, and then fails.
void double_hold_call(const char* call);
void double_wait_for_held_call();
void double_release_held_call();
void double_misbehave(const char* how, uint64_t amount);
}
