// The product of two sparse matrices.
#pragma once

#include <cstdint>
#include <memory>

#include "tulle/topi/matrix.h"

namespace tulle::topi {

/// a · b, on the target and device that the two share. It stores an entry wherever a stored entry
/// of `a` meets one of `b`, even if the terms cancel. Each sum is made in the order of a's columns.
/// Types promote as in a product with a dense operand.
///
/// Throws ValueError if the shapes or devices do not fit, and MemoryError, before any entry is
/// computed, if the result does not.
SparseMatrix multiply(const SparseMatrix& a, const SparseMatrix& b);

/// The symbolic phase of `multiply`, kept for factors that change their values but not their
/// patterns. A cheap shared handle, which any number of threads may use at once.
class SymbolicProduct {
 public:
  /// Finds the pattern of a · b, and reads no value. It throws what `multiply` does.
  SymbolicProduct(const SparseMatrix& a, const SparseMatrix& b);

  /// Of the product.
  const sparse::Pattern& pattern() const;

  /// The numeric phase: `multiply(a, b)`, whose results all share one pattern and its prepared
  /// layouts. Throws ValueError for a factor with another pattern or device than the first had.
  SparseMatrix multiply(const SparseMatrix& a, const SparseMatrix& b) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace tulle::topi
