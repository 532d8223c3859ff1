// Shares a pass over a matrix's entries among the threads.
#pragma once

#include <cstdint>

#include "tulle/runtime/threads.h"

namespace tulle::sparse {

/// The threads that a pass over so many entries is worth.
int threads_for(int64_t entries);

/// Covers `count` entries with calls of `body(begin, end)`, which must not throw.
template <typename Body>
void in_parts(int64_t count, const Body& body) {
  runtime::parallel_for(0, count, body, threads_for(count));
}

}  // namespace tulle::sparse
