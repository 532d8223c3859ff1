// Features for each entry of a pattern, as [entries, ...], which are read from those of its columns
// and reduced to them. What is element-wise between the two is computed where it is used.
#pragma once

#include "tulle/topi/operand.h"

namespace tulle::topi {

/// For each entry, the row of `x` that belongs to its column.
Tensor at_columns(const SparseOperand& pattern, const Tensor& x);

/// For each column, the reduction of the `features` of its entries, or else their sum. A column
/// without entries gives zeros, or the identity. A short floating type is worked on in float32.
Tensor column_totals(const SparseOperand& pattern, const Tensor& features,
                     const std::optional<Reducer>& reducer = {}, bool gives_identity = false);

}  // namespace tulle::topi
