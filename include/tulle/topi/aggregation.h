// Products whose terms are not summed: the largest or the smallest over a row's stored entries.
//
// The matrix is [rows, K], `x` is [..., K, n], and results are [..., rows, n].
#pragma once

#include "tulle/topi/operand.h"

namespace tulle::topi {

enum class Extreme : uint8_t { kMinimum, kMaximum };

/// It gives NaN if any value is NaN.
Reducer extreme_reducer(Extreme which);

/// The extreme of a[i, k] · x[..., k, j] over the entries of row i, rounded to `type`, which is at
/// least that of the product. An empty row gives zeros, and a NaN among the terms gives NaN.
Tensor extreme_product(Extreme which, const SparseOperand& a, const Tensor& x, DataType type);

/// The k of that term, the lowest if several tie, or -1 in an empty row. It has the coordinates'
/// type, which must be signed.
Tensor extreme_columns(Extreme which, const SparseOperand& a, const Tensor& x, DataType type);

// The gradients of extreme_product, for a matrix without duplicates. `columns` is what
// extreme_columns gives, and `dy` is the gradient of the result, and has its type.

/// For `x`.
Tensor extreme_backward_dense(const SparseOperand& a, const Tensor& columns, const Tensor& dy);
/// For the values.
Tensor extreme_backward_values(const SparseOperand& a, const Tensor& x, const Tensor& columns,
                               const Tensor& dy);

}  // namespace tulle::topi
