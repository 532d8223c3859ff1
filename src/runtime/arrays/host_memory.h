// Aligned allocation that refuses what the machine cannot back.
#pragma once

#include <cstdint>

namespace tulle::runtime {

/// One cache line, and the widest vector.
constexpr int64_t kHostAlignment = 64;

/// Physical memory plus swap. With overcommit a larger allocation may succeed, and the process is
/// then killed when it fills it.
int64_t host_memory_limit() noexcept;

/// Aligned and never empty. Null if `bytes` is negative, above the limit or not available.
void* allocate_host(int64_t bytes) noexcept;

void free_host(void* memory) noexcept;

}  // namespace tulle::runtime
