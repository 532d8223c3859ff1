// XXH3-128 for each width of vectors. The build compiles each in a file of its own, with its flags.
#pragma once

#include <cstddef>

namespace tulle::runtime {

/// Each writes the same 16 bytes to `result`.
void digest(const void* data, size_t bytes, void* result) noexcept;
void digest_avx2(const void* data, size_t bytes, void* result) noexcept;
void digest_avx512(const void* data, size_t bytes, void* result) noexcept;

}  // namespace tulle::runtime
