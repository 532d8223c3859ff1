// Products whose terms are not summed: the largest or the smallest over a row's stored entries.
//
// The matrix is CSR [rows, K], `x` is [..., K, n], and results are [..., rows, n].
#pragma once

#include "tulle/topi/formats.h"

namespace tulle::topi {

enum class Extreme : uint8_t { kMinimum, kMaximum };

/// The number of entries in each row.
Tensor row_lengths(const Tensor& indptr);

/// The extreme of a[i, k] · x[..., k, j] over the entries of row i. An empty row gives zeros, and a
/// NaN among the terms gives NaN. The type is that of the product.
Tensor extreme_product(Extreme which, const CompressedRows& a, const Tensor& x);

/// The k of that term, the lowest if several tie, or -1 in an empty row. It has the indices' type,
/// which must be signed.
Tensor extreme_columns(Extreme which, const CompressedRows& a, const Tensor& x);

// The gradients of extreme_product, for a matrix without duplicates. `columns` is what
// extreme_columns gives, and `dy` is the gradient of the result.

/// For `x`. It takes the transpose of the matrix.
Tensor extreme_backward_dense(const CompressedRows& transposed, const Tensor& columns,
                              const Tensor& dy);

/// For the values of the entries at (`entry_rows`, `entry_columns`).
Tensor extreme_backward_values(const Tensor& entry_rows, const Tensor& entry_columns,
                               const Tensor& x, const Tensor& columns, const Tensor& dy);

}  // namespace tulle::topi
