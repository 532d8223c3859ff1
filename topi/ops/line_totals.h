// Reductions over the entries of each row.
#pragma once

#include "tulle/topi/operand.h"

namespace tulle::topi {

/// Unlike `maximum`, it passes over a NaN, which saves instructions.
Reducer greatest_number();

// `x` is [entries] or [entries, heads], and so is the result: each entry gets its row's total.

/// By greatest_number.
Tensor line_maxima(const SparseOperand& pattern, const Tensor& x);
/// Floating sums are kept in float64.
Tensor line_sums(const SparseOperand& pattern, const Tensor& x);

}  // namespace tulle::topi
