// Reductions over the entries of each line.
#pragma once

#include <vector>

#include "tulle/topi/lines.h"

namespace tulle::topi {

/// Unlike `maximum`, it passes over a NaN, which saves instructions.
Expr greatest_number(const Expr& value, const std::vector<Axis>& axes);

// `x` is [entries] or [entries, heads], and so is the result: each entry gets its line's total.

/// By greatest_number.
Tensor line_maxima(const EntriesOfLines& entries, const Tensor& x);
/// Floating sums are kept in float64.
Tensor line_sums(const EntriesOfLines& entries, const Tensor& x);

}  // namespace tulle::topi
