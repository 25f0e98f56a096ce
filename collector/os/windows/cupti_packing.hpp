// Included before every file. On Windows, CUPTI's headers pack their records in Microsoft's syntax,
// which mingw-w64 would ignore or reject. These give the offsets that clang gives for Microsoft's
// ABI.
#pragma once

#include <cupti_common.h>

#undef START_PACKED_ALIGNMENT
#undef PACKED_ALIGNMENT
#undef END_PACKED_ALIGNMENT
#define START_PACKED_ALIGNMENT _Pragma("pack(push, 1)")
#define PACKED_ALIGNMENT __attribute__((aligned(ACTIVITY_RECORD_ALIGNMENT)))
#define END_PACKED_ALIGNMENT _Pragma("pack(pop)")
