// What a planner asks about the format "sliced".
#pragma once

#include "tulle/sparse/pattern.h"

namespace tulle::topi::layouts {

/// The share of the entries, in a sample of the rows, that these parameters store in diagonals.
double estimate_diagonal_share(const sparse::Pattern& pattern, int64_t lanes, int64_t diagonal);

}  // namespace tulle::topi::layouts
