// How an allocator gets back the memory of kept results.
#pragma once

#include <cstdint>

#include "tulle/runtime/device.h"

namespace tulle::runtime {

/// Evicts from every ResultCache, the least valuable first, until `bytes` on `device` are released
/// or nothing is left there. False if there was nothing. It runs no foreign code, so it needs no
/// GIL; it does release arrays, so the caller holds no allocator's lock.
bool reclaim(Device device, int64_t bytes) noexcept;

}  // namespace tulle::runtime
