// The checksum of stored code.
#pragma once

#include <cstdint>
#include <string_view>

namespace tulle::runtime {

/// XXH64 with seed 0. It finds damage, at the speed of memory; it does not stop a forger.
uint64_t checksum(std::string_view bytes);

}  // namespace tulle::runtime
