// Sparse products in any semiring, and those that keep only some entries of each row.
#pragma once

#include <optional>

#include "kernels/arithmetic.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::spgemm {

// The factors fit together, and have the arithmetic's type.

SparseMatrix multiply_in(const Arithmetic& arithmetic, const SparseMatrix& a,
                         const SparseMatrix& b);

struct Selection {
  /// At most one of these, with the product's elements: stored entries, or an array of bool.
  std::optional<SparseMatrix> mask;
  std::optional<runtime::NDArray> flags;
  bool complement = false;
  /// Of what those leave, so many largest. NaN is the largest, and of equals the first.
  std::optional<int64_t> most;
};

/// It never holds more of the product than a row for each thread, or a GPU's batch of rows.
SparseMatrix multiply_selecting(const Arithmetic& arithmetic, const SparseMatrix& a,
                                const SparseMatrix& b, const Selection& selection);

/// The matrix of these rows, which are int32 or int64.
SparseMatrix rows_of(const SparseMatrix& matrix, const runtime::NDArray& rows);

}  // namespace tulle::topi::spgemm
