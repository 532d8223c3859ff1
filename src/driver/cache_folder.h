// Where the cache is, how large it may be, and whether it can be trusted.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/module/file.h"

namespace tulle::driver {

/// The bound on the bytes of kernels. Throws ValueError if TULLE_CACHE_SIZE is no size.
int64_t cache_limit();

/// Empty if the environment names none.
std::string cache_folder();

enum class IfMissing : uint8_t { kFail, kCreate };

/// Opens a folder inside the cache folder. Throws OSError if it cannot, or if the user did not name
/// the cache folder and someone else could have put code there.
runtime::File open_in_cache(const std::string& name, IfMissing if_missing);

}  // namespace tulle::driver
