// What planners need to know about BSR before they choose it.
#pragma once

#include <cstdint>

#include "tulle/sparse/pattern.h"

namespace tulle::topi::layouts {

/// Blocks of one shape, and the share of their slots that a pattern's entries would take.
struct BlockFill {
  int64_t height = 1;
  int64_t width = 1;
  double fill = 0;
};

/// The largest of the usual block shapes that is at least `least_fill` full, unless a smaller one
/// is much fuller. If none is, 1 by 1 with a fill of 0. The fill is that of a sample
/// which depends on the pattern alone, so the time hardly grows with the matrix.
BlockFill largest_filled_block(const sparse::Pattern& pattern, double least_fill);

}  // namespace tulle::topi::layouts
