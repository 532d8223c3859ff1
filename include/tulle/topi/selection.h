// Parts of a SparseMatrix, and matrices put together, by kernels for its target. Stored zeros stay.
#pragma once

#include <variant>
#include <vector>

#include "tulle/topi/matrix.h"

namespace tulle::topi {

/// The positions start, start + step and so on.
struct Positions {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};

/// An array is a vector of integers on any device, in any order and with any repeats. Negative ones
/// count from the end. A position outside the matrix throws ValueError.
using Selector = std::variant<Positions, runtime::NDArray>;

/// Element [i, j] is a[rows[i], columns[j]].
SparseMatrix submatrix(const SparseMatrix& a, const Selector& rows, const Selector& columns);

/// Element i is a[rows[i], columns[i]]. It is on the matrix's device.
runtime::NDArray elements_at(const SparseMatrix& a, const Selector& rows, const Selector& columns);

/// The entries whose column less their row lies from `lowest` to `highest`, or all others.
SparseMatrix band(const SparseMatrix& a, int64_t lowest, int64_t highest, bool outside = false);

/// One below the other for axis 0, and side by side for axis 1. Types promote as in NumPy.
SparseMatrix concatenate(const std::vector<SparseMatrix>& parts, int axis);

}  // namespace tulle::topi
