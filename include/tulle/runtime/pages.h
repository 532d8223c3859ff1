// The pages behind large arrays on the host.
#pragma once

#include <cstdint>

namespace tulle::runtime {

/// Arrays below this size gain nothing from huge pages.
constexpr int64_t kLeastForHugePages = int64_t{4} << 20;

/// Asks for huge pages behind an array that has not been written yet. Its first writes then take
/// far fewer faults, and gathers from it miss the TLB less often.
void prefer_huge_pages(void* memory, int64_t bytes) noexcept;

}  // namespace tulle::runtime
