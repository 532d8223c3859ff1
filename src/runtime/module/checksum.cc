#include "runtime/module/checksum.h"

#define XXH_INLINE_ALL  // The runtime links to no library.
#include <xxhash.h>

namespace tulle::runtime {

uint64_t checksum(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

}  // namespace tulle::runtime
