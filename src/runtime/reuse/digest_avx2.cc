#include "runtime/reuse/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tulle::runtime {

void digest_avx2(const void* data, size_t bytes, void* result) noexcept {
  XXH128_canonicalFromHash(static_cast<XXH128_canonical_t*>(result), XXH3_128bits(data, bytes));
}

}  // namespace tulle::runtime
