// From the shapes and strides of a user's arrays to calls of a kernel on compact ones.
#pragma once

#include "matrix/kernels.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::matrix {

/// Throws ValueError unless `dense` fits that side of the matrix. Returns the axis that is summed
/// over, which the result has with another length.
int contracted_axis(const SparseMatrix& matrix, Side side, const DLTensor& dense);

/// A product of compact arrays, as `count` calls of one kernel on consecutive parts of them.
struct Calls {
  int64_t count;
  int64_t width;
  /// As in `product`.
  bool transposed;
};

/// For an operand with this shape, of which `axis` is summed over. An empty one counts as if its
/// other axes had at least one element.
Calls calls_for(const DLTensor& dense, int axis);

/// Overwrites `to` with `from`, which do not overlap, and are on the device of `target`.
void copy_elements(const runtime::NDArray& from, const runtime::NDArray& to, const Target& target);

}  // namespace tulle::topi::matrix
